"""EC2 instance sizes: the table in the package and, on request, the EC2 API."""

import asyncio
import json
import time
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

import structlog

from exporter.errors import InputError
from exporter.fleet.inventory import Inventory
from exporter.model.machines import MILLI, Size
from exporter.sources.pacing import Backoff

log = structlog.get_logger()

_ROUND_DEADLINE = 20
_LONGEST_BACKOFF = 120
# AWS does add types, but asking about an unknown one more often would only spend the account's rate limit.
_UNKNOWN_REMEMBERED_FOR = 6 * 3600


def packaged_sizes() -> dict[str, Size]:
    table = json.loads(files(__package__).joinpath("instance_types.json").read_bytes())
    return {name: Size(*figures) for name, figures in table.items()}


def described_size(description: Mapping[str, Any]) -> Size:
    """The size in one entry of an answer to DescribeInstanceTypes."""
    cards = description.get("GpuInfo", {}).get("Gpus", ())
    # A type with a fraction of a card has a count of 0.
    gpus = sum(card.get("Count") or card.get("GpuPartitionSize", 0) for card in cards)
    memory = description.get("MemoryInfo", {}).get("SizeInMiB")
    return Size(int(description["VCpuInfo"]["DefaultVCpus"]), memory, round(gpus * MILLI))


def aws_session(option: str) -> Any:
    try:
        from aiobotocore.session import get_session
    except ImportError:
        raise InputError(f"{option} needs the extra `aws`: install the package as '.[aws]'") from None
    return get_session()


class Ec2Sizes:
    """Looks up the fleet's instance types in the background. Until an answer comes, the table stands."""

    def __init__(self, inventory: Inventory, region: str) -> None:
        self._session = aws_session("--ec2-region")
        self._inventory = inventory
        self._region = region
        self._unknown_until: dict[str, float] = {}

    async def run(self) -> None:
        inventory, backoff = self._inventory, Backoff(_LONGEST_BACKOFF)
        inventory.await_ec2(True)
        await inventory.progress.until(lambda: inventory.confirmed_at is not None)
        while True:
            if await self.read_once():
                backoff.reset()
            inventory.await_ec2(False)
            await asyncio.sleep(backoff.next())

    async def read_once(self) -> bool:
        """Look up the unknown types, and return whether EC2 answered for all, even if only that it lacks one."""
        try:
            if wanted := self._wanted():
                async with asyncio.timeout(_ROUND_DEADLINE), self._client() as client:
                    for instance_type in wanted:
                        await self._look_up(client, instance_type)
        except Exception as error:  # Network, credential and API errors have no common base in botocore.
            self._inventory.read_counts.ec2_errors += 1
            log.warning("cannot ask EC2 for instance sizes", error=error_code(error) or type(error).__name__)
            return False
        return True

    def _wanted(self) -> list[str]:
        inventory, now = self._inventory, time.monotonic()
        names = inventory.roster.aws_instance_types - inventory.sizes.ec2.keys()
        return sorted(name for name in names if self._unknown_until.get(name, 0) <= now)

    def _client(self) -> Any:
        from aiobotocore.config import AioConfig

        config = AioConfig(retries={"total_max_attempts": 1})  # We retry ourselves.
        return self._session.create_client("ec2", region_name=self._region, config=config)

    async def _look_up(self, client: Any, instance_type: str) -> None:
        """Ask for a single type, because one unknown name fails a whole request."""
        try:
            # The fleet may use types that this region does not offer.
            reply = await client.describe_instance_types(
                InstanceTypes=[instance_type], IncludeUnsupportedInRegion=True
            )
            described = reply["InstanceTypes"]
        except Exception as error:
            if not error_code(error).startswith("InvalidInstanceType"):
                raise
            described = []
        if described:
            self._inventory.add_ec2_size(instance_type, described_size(described[0]))
        else:
            self._unknown_until[instance_type] = time.monotonic() + _UNKNOWN_REMEMBERED_FOR


def error_code(error: Exception) -> str:
    """AWS's code for the error, or "". Unlike its message, the code cannot quote the access key ID."""
    response = getattr(error, "response", None)
    return str(response.get("Error", {}).get("Code", "")) if isinstance(response, dict) else ""
