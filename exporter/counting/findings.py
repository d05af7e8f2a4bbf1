"""Explain to a person why a bill differs from what runs, and what to do about it."""

from collections.abc import Iterable, Iterator, Sequence

from attrs import frozen

from exporter.counting.balances import Balance, Shares
from exporter.counting.bill import Bill
from exporter.counting.parts import (
    AWS_SPEC_MISSING,
    KARPENTER,
    NO_COUNT,
    NO_POOL_STATUS,
    NODEPOOLS,
    UNATTRIBUTED,
    Part,
)
from exporter.counting.workers import Worker
from exporter.model.clusters import OWN_FAULT, HostedCluster, NodePool
from exporter.model.display import format_age
from exporter.model.kinds import SIZES_NAME, SIZES_NAMESPACE
from exporter.model.times import format_time

_NODES_IN_A_MESSAGE = 5
_POOL_LABEL = "hypershift.openshift.io/nodePool"


@frozen
class NodeAtFault:
    name: str
    vcpus: int  # its share of the finding
    instance_type: str | None
    provider_id: str | None
    created_at: str | None
    age_seconds: int | None

    def __str__(self) -> str:
        age = None if self.age_seconds is None else f"age {format_age(self.age_seconds)}"
        details = ", ".join(filter(None, (self.instance_type, self.provider_id, age)))
        return f"{self.name} ({details})" if details else self.name


@frozen
class Finding:
    kind: str
    message: str
    vcpus: int | None = None
    component: str = ""
    pool: str = ""
    nodes: tuple[str, ...] = ()
    node_details: tuple[NodeAtFault, ...] = ()
    next_step: str = ""


def explain_bill(cluster: HostedCluster, pools: Sequence[NodePool], bill: Bill, now: float) -> list[Finding]:
    """Return the findings: first what keeps the bill from being computed, then the rest from the largest down."""
    explainer = _Explainer(cluster, pools, bill, now)
    findings = [
        *explainer.uncomputable(),
        *explainer.differences(),
        *explainer.contradictions(),
        *explainer.karpenter_status(),
        *explainer.pool_status(),
    ]
    return sorted(findings, key=lambda finding: (finding.kind != "uncomputable", -abs(finding.vcpus or 0)))


class _Explainer:
    def __init__(self, cluster: HostedCluster, pools: Sequence[NodePool], bill: Bill, now: float) -> None:
        self._cluster = cluster
        self._pools = {pool.name: pool for pool in pools}
        self._parts = {(part.component, part.name): part for part in bill.parts}
        self._bill = bill
        self._now = now

    def uncomputable(self) -> Iterator[Finding]:
        seed, *pool_parts = self._bill.parts
        if seed.error:
            problem = (
                self._cluster.problem or "a Node or NodeClaim is unreadable and there is no AutoNode status"
            )
            next_step = (
                "This is a bug in the exporter. Report it with the stack trace from its log."
                if problem.startswith(OWN_FAULT)
                else "Correct or delete the malformed object."
            )
            yield Finding("uncomputable", f"{seed.error}: {problem}", None, KARPENTER, next_step=next_step)
        for part in pool_parts:
            if part.error:
                pool = self._pools[part.name]
                detail = pool.problem or pool.instance_type or pool.platform
                message = f"pool {pool.name} has no size: {part.error} ({detail})"
                next_step = _how_to_size(pool, part)
                yield Finding("uncomputable", message, None, NODEPOOLS, pool.name, next_step=next_step)

    def differences(self) -> Iterator[Finding]:
        for balance in self._bill.balances:
            yield from self._unbilled(balance)
        for balance in self._bill.balances:
            if balance.overbilled and balance.component in self._bill.compared_components():
                yield self._overbilled(balance)
            if balance.transitional_nodes:
                message = (
                    f"{_subject(balance)}: not billed while starting, cordoned, not Ready or being deleted"
                )
                next_step = "Nothing, unless it lasts. Then repair, uncordon or remove these Nodes."
                yield self._about("transitional", balance, message, balance.transitional_nodes, next_step)
            if balance.duplicates:
                message = f"{_subject(balance)}: not counted, since another Node has the same provider ID"
                next_step = (
                    "Delete these Node objects once they are not Ready. "
                    "If one stays Ready, it is a second machine and needs a provider ID of its own."
                )
                shares = tuple((node, node.vcpus or 0) for node in balance.duplicates)
                yield self._about("duplicate_node", balance, message, shares, next_step)
            if balance.pool in self._bill.vcpus_by_spec:
                yield self._size_differs(balance)

    def contradictions(self) -> Iterator[Finding]:
        for worker in self._bill.contradicted:
            [details] = self._details([(worker, worker.vcpus or 0)])
            yield Finding(
                "contradiction",
                f"Node {details}: {'; '.join(worker.contradictions)}",
                None,
                worker.machine_class.component or UNATTRIBUTED,
                worker.machine_class.pool,
                (worker.name,),
                (details,),
                "The bill uses the firmer or the larger figure. Find out who edits the guest's Nodes and NodeClaims.",
            )

    def karpenter_status(self) -> Iterator[Finding]:
        cluster, bill = self._cluster, self._bill
        claimed, status = bill.claimed_vcpus, cluster.autonode_vcpus

        def finding(kind: str, message: str, next_step: str, vcpus: int | None = None) -> Finding:
            return Finding(kind, message, vcpus, KARPENTER, next_step=next_step)

        if claimed is not None and claimed != (status or 0) and not cluster.problem:
            message = (
                f"status.autoNode.vcpus is {'absent' if status is None else status}, "
                f"but live NodeClaims add up to {claimed}"
            )
            yield finding("stale_status", message, self._how_to_fix_status(), claimed - (status or 0))
        if bill.has_lost_sight:
            message = "machines that ran unpaid are out of sight, since their witness cannot be read"
            yield Finding(
                "witness_lost", message, next_step="Look in the log for why Machines or EC2 cannot be read."
            )
        if claimed is None and bill.sets is not None:
            message = "NodeClaims are unknown, so only the pools' Nodes were checked"
            yield finding(
                "claims_unknown", message, "Check that the guest's NodeClaims may be listed and watched."
            )
        if any(machine.counted_by == "frozen_status" for machine in bill.parts[0].machines):
            if status:
                message = (
                    f"the cluster is being deleted, so its frozen status of {status} vCPUs is not billed"
                )
                next_step = "If the deletion is stuck, look for machines left in the cloud account."
                yield finding("frozen_status", message, next_step, -status)
        elif cluster.autonode_enabled and bill.seed_source == "none" and not bill.parts[0].vcpus:
            message = (
                "Karpenter is enabled, but neither NodeClaims nor status give its vCPUs; they count as 0"
            )
            yield finding("no_seed", message, "Let the exporter read the guest's Nodes and NodeClaims.")

    def pool_status(self) -> Iterator[Finding]:
        """Findings on pools that are billed by a status which is missing or frozen."""
        for part in self._bill.parts[1:] if self._bill.sets is None else ():
            if any(machine.counted_by == "machines" for machine in part.machines):
                continue
            if part.why_unknown in (NO_COUNT, NO_POOL_STATUS):
                message = f"pool {part.name} has no replicas in its status, and its unknown Nodes count as 0"
                next_step = "Let the exporter read the guest's Nodes."
                yield Finding("no_count", message, None, NODEPOOLS, part.name, next_step=next_step)
            elif part.vcpus and self._pools[part.name].deleting:
                message = f"pool {part.name} is being deleted, and is billed by its frozen status.replicas"
                next_step = "If the deletion is stuck, check whether its machines still exist."
                yield Finding(
                    "frozen_replicas", message, part.vcpus, NODEPOOLS, part.name, next_step=next_step
                )

    def _how_to_fix_status(self) -> str:
        if self._cluster.deleting_at is not None:
            return "Nothing: HyperShift stops updating the status of a cluster that is being deleted."
        bill = "This bill uses the claims." if self._bill.seed_source == "nodeclaims" else "Bill by the join."
        if self._cluster.autonode_vcpus is None:
            return f"{bill} HyperShift reports this figure only from 4.23 and 5.0."
        return f"{bill} Check the karpenter-operator in the cluster's control plane."

    def _orphan(self, balance: Balance, node: Worker, vcpus: int) -> Finding:
        [details] = self._details([(node, vcpus)])
        label = f"its pool label {node.pool} names no NodePool" if node.pool else "it has no pool label"
        message = f"Node {details} is billed to nobody: no NodeClaim has its machine and {label}"
        next_step = (
            "If this lasts, Karpenter has lost the machine: drain the Node and terminate the instance."
            if node.labels.karpenter_pool
            else f"If it belongs to a NodePool, label it {_POOL_LABEL}=POOL. If not, remove the machine."
        )
        return Finding("unbilled", message, vcpus, balance.component, "", (node.name,), (details,), next_step)

    def _unbilled(self, balance: Balance) -> Iterator[Finding]:
        sees_nodes = self._bill.sets is not None
        nodeless, shares = [(worker, 0) for worker in balance.unsized], list[tuple[Worker, int]]()
        for worker, vcpus in balance.unbilled_nodes:
            # Without the guest, only a Machine that never joined is known to have no Node.
            lacks_node = not worker.has_node if sees_nodes else bool(balance.pool) and not worker.joined
            (nodeless if lacks_node else shares).append((worker, vcpus))
        if nodeless:
            message = f"{_subject(balance)}: these machines run and have no Node, so nobody pays for them"
            next_step = (
                "Find out why their Nodes are missing. Then delete their Machines, or bill them with `ledger recover`."
                if balance.pool
                else "Unless one is a bastion, terminate these instances or bill them with `ledger recover`."
            )
            yield self._about("machine_without_node", balance, message, tuple(nodeless), next_step)
        if balance.component == UNATTRIBUTED and self._bill.claims_known:
            yield from (self._orphan(balance, *share) for share in shares)
        elif shares:
            next_step = self._how_to_bill(balance, shares)
            yield self._about("unbilled", balance, self._comparison(balance), tuple(shares), next_step)

    def _how_to_bill(self, balance: Balance, shares: Sequence[tuple[Worker, int]]) -> str:
        if not all(worker.has_node for worker, _ in shares):
            return "Status does not count these machines. Check the guest's API server and their Nodes."
        if any(worker.is_duplicate for worker, _ in shares):
            return (
                "A Node with another's provider ID has stayed Ready, so it is a second machine. Replace it."
            )
        if self._cluster.deleting_at is not None or not all(worker.in_service for worker, _ in shares):
            return "They have been out of service for longer than --transition-limit. Repair or remove them."
        if balance.component == KARPENTER and self._bill.seed_source == "nodeclaims":
            return "Their NodeClaims state less than they have. Replace these Nodes."
        if any(vcpus < (worker.vcpus or 0) for worker, vcpus in shares) and balance.pool:
            return "They are larger than the pool's size. Replace them, or correct that size if it is the ConfigMap's."
        return "Status does not count these Nodes. Bill by the join, which does."

    def _overbilled(self, balance: Balance) -> Finding:
        next_step = (
            "These Nodes report less CPU than is billed. Compare with the cloud provider's records."
            if balance.overbilled_nodes
            else "Status counts machines that have no Node. If that lasts, check the pool's Machines or Karpenter."
        )
        message = self._comparison(balance)
        shares = balance.overbilled_nodes
        return self._about("overbilled", balance, message, shares, next_step, balance.overbilled)

    def _size_differs(self, balance: Balance) -> Finding:
        part, by_spec = self._parts[NODEPOOLS, balance.pool], self._bill.vcpus_by_spec[balance.pool]
        per_node = by_spec // sum(part.machines.values())
        sized = [node for node in balance.nodes if node.ready] or balance.nodes
        shares = tuple(
            (node, node.vcpus - per_node) for node in sized if node.vcpus and node.vcpus != per_node
        )
        message = (
            f"{_subject(balance)} is billed {part.vcpus} by its Nodes' sizes, where its spec gives {by_spec}"
        )
        next_step = "Nothing during a change of type. Otherwise compare with the cloud provider's records."
        return self._about("size_differs", balance, message, shares, next_step, (part.vcpus or 0) - by_spec)

    def _comparison(self, balance: Balance) -> str:
        part = self._parts[NODEPOOLS if balance.pool else KARPENTER, balance.pool]
        running = sum(node.vcpus or 0 for node in balance.nodes)
        billed = running - (balance.unbilled or 0) - sum(vcpus for _, vcpus in balance.transitional_nodes)
        billed += balance.overbilled or 0
        return f"{_subject(balance)} runs {running} vCPUs and is billed {billed} ({part.source})"

    def _about(
        self,
        kind: str,
        balance: Balance,
        message: str,
        shares: Shares,
        next_step: str,
        vcpus: int | None = None,
    ) -> Finding:
        details = self._details(shares)
        if details:
            more = len(details) - _NODES_IN_A_MESSAGE
            listed = ", ".join(map(str, details[:_NODES_IN_A_MESSAGE]))
            what = "Nodes" if all(worker.has_node for worker, _ in shares) else "machines"
            message += f"; {what}: {listed}" + (f" and {more} more" if more > 0 else "")
        total = sum(share for _, share in shares) if vcpus is None else vcpus
        names = tuple(node.name for node in details)
        return Finding(kind, message, total, balance.component, balance.pool, names, details, next_step)

    def _details(self, shares: Iterable[tuple[Worker, int]]) -> tuple[NodeAtFault, ...]:
        return tuple(
            NodeAtFault(
                name=node.name,
                vcpus=vcpus,
                instance_type=node.labels.instance_type or None,
                provider_id=node.provider_id or None,
                created_at=None if node.created_at is None else format_time(node.created_at),
                age_seconds=None if node.created_at is None else max(int(self._now) - node.created_at, 0),
            )
            for node, vcpus in sorted(shares, key=lambda share: (-abs(share[1]), share[0].name))
        )


def _how_to_size(pool: NodePool, part: Part) -> str:
    if pool.problem or part.error == AWS_SPEC_MISSING:
        return "Correct the NodePool's spec."
    if pool.instance_type:
        return (
            f'Add the entry {pool.instance_type}: "N", with its vCPUs for N, '
            f"to the ConfigMap {SIZES_NAMESPACE}/{SIZES_NAME}."
        )
    return "Only Ready Nodes can give this pool's size. Check them, and that the guest can be read."


def _subject(balance: Balance) -> str:
    return f"pool {balance.pool}" if balance.pool else balance.component.capitalize()
