"""Puts samples of the billed gauge into a real store, by Prometheus' remote write."""

import struct
import urllib.request

# The one NaN that marks a series as stale.
STALE = struct.unpack("<d", struct.pack("<Q", 0x7FF0000000000002))[0]


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _field(number, body):
    return _varint(number << 3 | 2) + _varint(len(body)) + body


def remote_write(url, all_series):
    """Send pairs of labels and samples as a WriteRequest: protobuf in one literal block of snappy."""
    message = b""
    for labels, samples in all_series:
        pairs = sorted(({"__name__": "hypershift_cluster_vcpus"} | labels).items())
        series = b"".join(
            _field(1, _field(1, key.encode()) + _field(2, value.encode())) for key, value in pairs
        )
        for at, value in samples:
            series += _field(2, b"\x09" + struct.pack("<d", value) + b"\x10" + _varint(round(at * 1000)))
        message += _field(1, series)
    body = _varint(len(message)) + b"\xfc" + struct.pack("<I", len(message) - 1) + message
    urllib.request.urlopen(f"{url}/api/v1/write", body).close()
