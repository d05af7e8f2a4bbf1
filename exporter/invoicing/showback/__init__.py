"""Splits each invoice among those who held the capacity."""
