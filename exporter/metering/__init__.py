"""Turns the fleet into states over time, which the ledger can store. It knows neither SQL nor prices."""
