"""Quantities and the frozen records that every other package speaks in."""
