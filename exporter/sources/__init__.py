"""All reading of the outside. Raw Kubernetes JSON goes no further than this package."""
