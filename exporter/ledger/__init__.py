"""Stores facts in SQLite or PostgreSQL. It knows neither Kubernetes nor prices."""
