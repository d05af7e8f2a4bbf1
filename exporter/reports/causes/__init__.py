"""Finds and words the causes of a change from one month's invoice to the next."""
