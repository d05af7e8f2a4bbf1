"""The choices that shape what is read and how it is counted."""

from attrs import Factory, frozen

from exporter.counting.transitions import DEFAULT_LIMIT
from exporter.model.shard import Shard


@frozen
class Settings:
    namespaces: frozenset[str] = frozenset()  # empty for all
    clusters: frozenset[str] = frozenset()  # aliases; empty for all
    shard: Shard = Factory(Shard)
    read_guests: bool = True
    read_machines: bool = True
    ec2_inventory: bool = False
    ec2_role: str | None = None
    transition_limit: float = DEFAULT_LIMIT
    count_status: bool = False
    stale_after: float = 60
    account_label: str | None = None
    meter_labels: frozenset[str] = frozenset()
    allocation_labels: tuple[str, ...] = ()  # sorted
    records_showback: bool = False
    management_workloads: bool = True
    guest_workloads: bool = True
    resource_annotation: str | None = None
    max_guest_objects: int = 100_000
    max_guest_series: int = 100_000
    max_guest_memory: int = 128 * 2**20
    max_workload_memory: int = 256 * 2**20

    @property
    def reads_management_workloads(self) -> bool:
        return self.management_workloads and self.shard.owns_management
