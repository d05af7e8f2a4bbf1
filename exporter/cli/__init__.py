"""Options and wiring. Nothing imports this package."""
