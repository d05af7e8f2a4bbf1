"""What a cloud's bill shows to have run unbilled. Like an unbilled Node, it is charged only by a later `recover`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from zlib import crc32

import msgspec
from msgspec.structs import replace
from sqlalchemy import Connection, delete, func, insert, select

from exporter.errors import CorruptError
from exporter.ledger.amendments import Amendment
from exporter.ledger.rollups import outdate
from exporter.ledger.schema import cloud_findings
from exporter.metering.states import UnbilledNode
from exporter.model.machines import Machine
from exporter.model.spans import FOREVER, Span, uncovered, union

_column = cloud_findings.c
_MACHINE = msgspec.json.Decoder(Machine)


class CloudFinding(Span, frozen=True, gc=False):
    instance_id: str
    machine: Machine  # the part that is not billed
    # The finding's place among the cluster's amendments. It is a time, since a merge renumbers them.
    recorded_at: int = 0
    earlier_in_that_second: int = 0
    basis: str = ""  # what its span was billed by. If an import or a merge changes that, it may be billed.

    @property
    def node(self) -> UnbilledNode:
        return UnbilledNode(self.instance_id, f"aws:///{self.instance_id}", self.machine)

    def first_later(self, amendments: Iterable[Amendment]) -> int:
        """The number of the first amendment made after this finding. `amendments` are all the cluster's, in order."""
        ties = 0
        for amendment in amendments:
            ties += amendment.made_at == self.recorded_at
            if amendment.made_at > self.recorded_at or ties > self.earlier_in_that_second:
                return amendment.id
        return FOREVER


def stamped(finding: CloudFinding, now: int, amendments: Sequence[Amendment]) -> CloudFinding:
    """Date the finding after all the cluster's amendments, even one made by a clock that runs ahead."""
    at = max([now, *(amendment.made_at for amendment in amendments)])
    ties = sum(amendment.made_at == at for amendment in amendments)
    return replace(finding, recorded_at=at, earlier_in_that_second=ties)


def clusters_with_findings(connection: Connection) -> set[str]:
    return set(connection.scalars(select(_column.cluster_id).distinct()))


def read_findings(connection: Connection, cluster_id: str) -> list[CloudFinding]:
    rows = connection.execute(
        select(cloud_findings).where(_column.cluster_id == cluster_id).order_by(_column.id)
    )
    found = []
    for _, *values, checksum in rows.all():
        if checksum != _checksum(values):
            raise CorruptError(
                f"the ledger is corrupt: a finding of `reconcile` for cluster {cluster_id} is damaged"
            )
        _, start, end, instance_id, machine, *stamp = values
        found.append(CloudFinding(start, end, instance_id, _MACHINE.decode(machine), *stamp))
    return found


def replace_findings(
    connection: Connection, cluster_id: str, old: Sequence[CloudFinding], new: Sequence[CloudFinding]
) -> None:
    """Replace all the cluster's findings, `old`, by `new`, and delete the rollups that this affects."""
    if old == new:
        return
    connection.execute(delete(cloud_findings).where(_column.cluster_id == cluster_id))
    last_id, rows = connection.scalar(select(func.max(_column.id))) or 0, []
    for number, finding in enumerate(new, last_id + 1):
        machine = msgspec.json.encode(finding.machine).decode()
        stamp = finding.recorded_at, finding.earlier_in_that_second, finding.basis
        values = [cluster_id, finding.start, finding.end, finding.instance_id, machine, *stamp]
        rows.append(dict(zip(_column.keys(), [number, *values, _checksum(values)], strict=True)))
    if rows:
        connection.execute(insert(cloud_findings), rows)
    changed = union(set(old) ^ set(new) or new)
    outdate(connection, {cluster_id: Span(changed[0].start, changed[-1].end)})


def merge_findings(reader: Connection, writer: Connection) -> int:
    """Add the source's findings for times at which the target has none of that instance. Return how many."""
    count = 0
    for cluster_id in sorted(clusters_with_findings(reader)):
        own, covered = read_findings(writer, cluster_id), defaultdict[str, list[Span]](list)
        for finding in own:
            covered[finding.instance_id] = union([*covered[finding.instance_id], finding])
        added = [
            replace(finding, start=start, end=end)
            for finding in read_findings(reader, cluster_id)
            for start, end in uncovered(covered[finding.instance_id], finding.start, finding.end)
        ]
        replace_findings(writer, cluster_id, own, own + added)
        count += len(added)
    return count


def finding_faults(connection: Connection) -> Iterator[str]:
    for cluster_id in sorted(clusters_with_findings(connection)):
        try:
            read_findings(connection, cluster_id)
        except CorruptError as error:
            yield str(error)


def _checksum(values: Sequence[object]) -> int:
    return crc32(msgspec.msgpack.encode(values))
