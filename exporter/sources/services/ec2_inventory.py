"""Lists EC2's instances, once for each account and region that has a hosted cluster."""

import asyncio
import time
from collections.abc import Mapping
from typing import Any
from xml.etree import ElementTree

import structlog

from exporter.fleet.cloud import Listing, Place
from exporter.fleet.inventory import Inventory
from exporter.fleet.store import Failure
from exporter.model.clusters import MachineLabels
from exporter.model.machines import Size
from exporter.model.witnesses import Instance
from exporter.sources.decode.wire import label_text
from exporter.sources.live.supervision import TidyTaskGroup
from exporter.sources.pacing import Backoff, jittered
from exporter.sources.services.ec2 import aws_session, error_code

log = structlog.get_logger()

_CLUSTER_TAG = "kubernetes.io/cluster/"
_PAGE_SIZE = 200
_LISTS_AT_ONCE = 16
_LIST_DEADLINE = 120
_FIRST_TRY_SECONDS = 30
_MAX_INSTANCES = 100_000
# A list costs CPU for each instance and for its connection, so a large fleet is listed less often.
_SECONDS_FOR_AN_INSTANCE = 0.01
_SECONDS_FOR_A_PLACE = 0.5
_ARCHITECTURES = {"x86_64": "amd64", "arm64": "arm64"}
_READ = {
    *("instanceId", "instanceType", "instanceState", "launchTime", "placement", "tagSet", "architecture"),
    *("privateDnsName", "instanceLifecycle", "capacityReservationSpecification", "cpuOptions"),
}


class Ec2Inventory:
    def __init__(self, inventory: Inventory) -> None:
        self._session = aws_session("--ec2-inventory")
        self._session.register("before-parse.ec2.DescribeInstances", _drop_unread_fields)
        self._inventory = inventory
        self._role = inventory.settings.ec2_role
        self._places = asyncio.Semaphore(_LISTS_AT_ONCE)
        self._sizes: dict[Place, int] = {}
        self._credentials: dict[str, Mapping[str, Any]] = {}  # of the assumed roles, by ARN

    async def run(self) -> None:
        """Keep the lists current until cancelled. A list that fails holds up no other."""
        inventory, running = self._inventory, dict[Place, asyncio.Task[None]]()
        async with TidyTaskGroup() as tasks:
            while True:
                seen, places = inventory.roster_version, inventory.cloud.follow(inventory.own_clusters())
                for place in running.keys() - set(places):
                    running.pop(place).cancel()
                    self._sizes.pop(place, None)
                running |= {new: tasks.create_task(self._follow(new)) for new in places if new not in running}
                await inventory.next_roster(seen)

    async def read_once(self) -> None:
        await asyncio.gather(*map(self.refresh, self._inventory.cloud.follow(self._inventory.own_clusters())))

    async def refresh(self, place: Place) -> bool:
        inventory = self._inventory
        try:
            async with self._places, asyncio.timeout(_LIST_DEADLINE):
                listing = await self._list(place)
        except Exception as error:  # Network, credential and API errors have no common base in botocore.
            cause = error_code(error) or (
                str(error) if isinstance(error, _UnlistableError) else type(error).__name__
            )
            log.warning("cannot list EC2's instances", **place._asdict(), error=cause)
            inventory.read_counts.ec2_errors += 1
            inventory.cloud.fail(place, Failure("error", f"EC2 cannot be listed: {cause}"))
            return False
        else:
            self._sizes[place] = len(listing.instances)
            inventory.cloud.take(place, listing, time.monotonic() + 3 * self._period + _FIRST_TRY_SECONDS)
            return True
        finally:
            inventory.progress.send()

    @property
    def _period(self) -> float:
        work = sum(self._sizes.values()) * _SECONDS_FOR_AN_INSTANCE + len(self._sizes) * _SECONDS_FOR_A_PLACE
        return max(self._inventory.settings.stale_after, work)

    async def _follow(self, place: Place) -> None:
        backoff = Backoff(self._inventory.settings.stale_after)
        # No bill waits long for a region that hangs.
        impatience = asyncio.get_running_loop().call_later(_FIRST_TRY_SECONDS, self._stop_waiting, place)
        try:
            while True:
                is_listed = await self.refresh(place)
                impatience.cancel()
                if is_listed:
                    backoff.reset()
                await asyncio.sleep(jittered(self._period) if is_listed else backoff.next())
        finally:
            impatience.cancel()

    def _stop_waiting(self, place: Place) -> None:
        self._inventory.cloud.fail(place, Failure("timeout", "EC2's first list has not ended yet"))
        self._inventory.progress.send()

    async def _list(self, place: Place) -> Listing:
        if not place.region:
            raise _UnlistableError("the HostedCluster has no region")
        keys = await self._assume_role(place)
        instances, tags, owners, begun_at = {}, {}, set(), time.time()
        async with self._client("ec2", place, keys) as client:
            pages = client.get_paginator("describe_instances").paginate(
                PaginationConfig={"PageSize": _PAGE_SIZE}
            )
            async for reservation in pages.search("Reservations[]"):
                owners.add(reservation.get("OwnerId", ""))
                for described in reservation["Instances"]:
                    instance_id = described["InstanceId"]
                    named = {tag["Key"]: tag["Value"] for tag in described.get("Tags", ())}
                    instances[instance_id] = _instance(described, named)
                    if infra_ids := [
                        key.removeprefix(_CLUSTER_TAG) for key in named if key.startswith(_CLUSTER_TAG)
                    ]:
                        tags[instance_id] = infra_ids
                if len(instances) > _MAX_INSTANCES:
                    raise _UnlistableError(f"it has more than {_MAX_INSTANCES} instances")
        if place.account:
            owners.add(place.account)
        elif not owners:
            async with self._client("sts", place, keys) as client:
                owners.add((await client.get_caller_identity())["Account"])
        return Listing(instances, tags, frozenset(owners), begun_at)

    async def _assume_role(self, place: Place) -> Mapping[str, str]:
        if not self._role:
            return {}
        if "{aws_account}" in self._role and not place.account:
            raise _UnlistableError("no role in the HostedCluster's rolesRef names its account")
        arn = self._role.replace("{aws_account}", place.account)
        granted = self._credentials.get(arn)
        if granted is None or granted["Expiration"].timestamp() < time.time() + 2 * _LIST_DEADLINE:
            async with self._client("sts", place, {}) as client:
                reply = await client.assume_role(RoleArn=arn, RoleSessionName="hypershift-exporter")
            granted = self._credentials[arn] = reply["Credentials"]
        return {
            "aws_access_key_id": granted["AccessKeyId"],
            "aws_secret_access_key": granted["SecretAccessKey"],
            "aws_session_token": granted["SessionToken"],
        }

    def _client(self, service: str, place: Place, keys: Mapping[str, str]) -> Any:
        from aiobotocore.config import AioConfig

        # The SDK waits and asks again for a page that was throttled.
        config = AioConfig(
            retries={"mode": "standard", "total_max_attempts": 4}, connect_timeout=10, read_timeout=30
        )
        return self._session.create_client(service, region_name=place.region, config=config, **keys)


class _UnlistableError(Exception):
    """A place cannot be listed. The message is ours, and so safe to log."""


def _instance(described: Mapping[str, Any], tags: Mapping[str, str]) -> Instance:
    placement, cpu = described.get("Placement", {}), described.get("CpuOptions", {})
    vcpus = cpu.get("CoreCount", 0) * cpu.get("ThreadsPerCore", 1)
    return Instance(
        name=described.get("PrivateDnsName") or described["InstanceId"],
        provider_id=f"aws:///{placement.get('AvailabilityZone', '')}/{described['InstanceId']}",
        labels=MachineLabels(
            karpenter_pool=label_text(tags.get("karpenter.sh/nodepool")),
            instance_type=label_text(described["InstanceType"]),
            arch=_ARCHITECTURES.get(described.get("Architecture", ""), ""),
            capacity_type=_capacity_type(described),
            tenancy=label_text(placement.get("Tenancy")),
        ),
        size=Size(vcpus) if vcpus else None,
        running=described["State"]["Name"] == "running",
        started_at=int(described["LaunchTime"].timestamp()),
    )


def _capacity_type(described: Mapping[str, Any]) -> str:
    lifecycle = described.get("InstanceLifecycle")
    reservation = described.get("CapacityReservationSpecification", {})
    if lifecycle == "spot":
        return "spot"
    is_targeted = any(reservation.get("CapacityReservationTarget", {}).values())
    only_reserved = reservation.get("CapacityReservationPreference") == "capacity-reservations-only"
    return "reserved" if lifecycle == "capacity-block" or is_targeted or only_reserved else "on-demand"


def _drop_unread_fields(response_dict: dict[str, Any], **_: object) -> None:
    """Strip the reply before the SDK parses it, which is slow. Most fields are of disks and network interfaces."""
    if response_dict["status_code"] == 200:
        root = ElementTree.fromstring(response_dict["body"])
        for instance in root.iterfind("{*}reservationSet/{*}item/{*}instancesSet/{*}item"):
            instance[:] = [field for field in instance if field.tag.rpartition("}")[2] in _READ]
        response_dict["body"] = ElementTree.tostring(root)
