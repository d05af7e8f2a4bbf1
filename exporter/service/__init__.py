"""The background work of a running process: recording, upkeep, reloading prices and working out money."""
