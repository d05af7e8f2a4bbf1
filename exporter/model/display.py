"""Quantities for people to read."""

import re

from exporter.model.quantity import NANO

_BINARY_UNITS = ("Ki", "Mi", "Gi", "Ti", "Pi")


def short_name(resource: str) -> str:
    """`gp3.storageclass.storage.k8s.io/requests.storage` reads `storage(gp3)`."""
    match = re.fullmatch(
        r"(.+)\.(?:storageclass\.storage\.k8s|ipaddresspool\.metallb)\.io/requests\.(.+)", resource
    )
    return f"{match[2]}({match[1]})" if match else resource


def format_amount(resource: str, nanos: int) -> str:
    """Bytes in binary units to two decimals, and anything else as a plain number."""
    value, unit = nanos / NANO, ""
    in_bytes = resource == "memory" or resource.endswith("storage") or resource.startswith("hugepages-")
    for larger in _BINARY_UNITS if in_bytes else ():
        if value >= 1024:
            value, unit = value / 1024, larger
    return f"{value:.{2 if in_bytes else 9}f}".rstrip("0").rstrip(".") + unit
