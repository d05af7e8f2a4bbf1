"""The current state of every cluster, and how fresh it is."""
