"""Prometheus exporter and billing aggregator for HyperShift hosted clusters."""

__version__ = "0.3.0"
