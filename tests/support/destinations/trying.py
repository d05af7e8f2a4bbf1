"""For the tests of adapters."""

import os

from exporter.delivery import calls


def point_at(service, monkeypatch, folder):
    """Only the stand-in's variables are set, and waits are short."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "AZURE_", "STRIPE_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(folder / "absent"))
    for name, value in {"AWS_EC2_METADATA_DISABLED": "true", **service.environment}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(calls, "FIRST_WAIT", 0.001)
    monkeypatch.setattr(calls, "WINDOW", 0)
    service.rate_limit = None


async def deliver(adapter, *records):
    async with adapter.connected():
        outcomes = await adapter.send(records)
    assert "s3cr3t" not in repr(outcomes)
    return outcomes


def results(outcomes):
    return [outcome.result for outcome in outcomes]
