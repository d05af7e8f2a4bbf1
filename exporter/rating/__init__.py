"""Turns usage and a contract into invoice lines. It knows neither SQL nor the time of day."""
