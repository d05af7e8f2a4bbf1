"""Eviction signals and thresholds. Pure rules."""
