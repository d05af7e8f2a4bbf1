"""AWS's cost exports: the legacy CUR, CUR 2.0 and FOCUS."""

from exporter.sources.cloud_bill.reading import read_cloud_bill

__all__ = ["read_cloud_bill"]
