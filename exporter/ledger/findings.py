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


class Finding(Span, frozen=True, gc=False):
    instance_id: str
    machine: Machine  # as much of it as is not billed
    # Its place among the cluster's amendments, in terms that hold when a merge gives them other numbers.
    recorded_at: int = 0
    earlier_in_that_second: int = 0
    basis: str = ""  # what its time was billed by. An import or a merge that changes this may bill it too.

    @property
    def node(self) -> UnbilledNode:
        return UnbilledNode(self.instance_id, f"aws:///{self.instance_id}", self.machine)

    def first_later(self, amendments: Iterable[Amendment]) -> int:
        """The number of the first that was made after it. `amendments` are all of its cluster's, in order."""
        ties = 0
        for each in amendments:
            ties += each.made_at == self.recorded_at
            if each.made_at > self.recorded_at or ties > self.earlier_in_that_second:
                return each.id
        return FOREVER


def stamped(finding: Finding, now: int, amendments: Sequence[Amendment]) -> Finding:
    """After every amendment that the cluster has, even one by a clock that runs ahead."""
    at = max([now, *(each.made_at for each in amendments)])
    return replace(finding, recorded_at=at, earlier_in_that_second=sum(a.made_at == at for a in amendments))


def clusters_with_findings(connection: Connection) -> set[str]:
    return set(connection.scalars(select(_column.cluster_id).distinct()))


def read_findings(connection: Connection, cluster_id: str) -> list[Finding]:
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
        found.append(Finding(start, end, instance_id, _MACHINE.decode(machine), *stamp))
    return found


def replace_findings(
    connection: Connection, cluster_id: str, old: Sequence[Finding], new: Sequence[Finding]
) -> None:
    """`old` is all that the cluster has."""
    if old == new:
        return
    connection.execute(delete(cloud_findings).where(_column.cluster_id == cluster_id))
    last_id, rows = connection.scalar(select(func.max(_column.id))) or 0, []
    for number, each in enumerate(new, last_id + 1):
        machine = msgspec.json.encode(each.machine).decode()
        stamp = each.recorded_at, each.earlier_in_that_second, each.basis
        values = [cluster_id, each.start, each.end, each.instance_id, machine, *stamp]
        rows.append(dict(zip(_column.keys(), [number, *values, _checksum(values)], strict=True)))
    if rows:
        connection.execute(insert(cloud_findings), rows)
    changed = union(set(old) ^ set(new) or new)
    outdate(connection, {cluster_id: Span(changed[0].start, changed[-1].end)})


def merge_findings(reader: Connection, writer: Connection) -> int:
    """Add an instance's time of which the target has no finding, and return the number added."""
    count = 0
    for cluster_id in sorted(clusters_with_findings(reader)):
        own, covered = read_findings(writer, cluster_id), defaultdict[str, list[Span]](list)
        for finding in own:
            covered[finding.instance_id] = union([*covered[finding.instance_id], finding])
        added = [
            replace(each, start=start, end=end)
            for each in read_findings(reader, cluster_id)
            for start, end in uncovered(covered[each.instance_id], each.start, each.end)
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
