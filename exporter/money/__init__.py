"""Money in a running process: the prices in force, and what they make of the fleet and the month."""
