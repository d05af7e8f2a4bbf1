"""Saved objects: reading them for `--from`, and writing them for `dump`."""
