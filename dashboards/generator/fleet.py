"""What the fleet is billed, and what it is not."""

from grafana_foundation_sdk.builders.dashboard import TextBoxVariable
from grafana_foundation_sdk.models.dashboard import Dashboard

from .panels import (
    NONE_SEEN,
    UNCOMPUTABLE,
    WITNESS_STATES,
    WITNESS_TITLES,
    Column,
    Panel,
    board,
    coverage,
    graph,
    listing,
    number,
)
from .queries import (
    bill,
    guest_sum,
    idle_vcpus,
    in_full,
    requested_vcpus,
    total,
    unbilled_in_full,
    witness_state,
)

_CLUSTER = "name, _id"
_TOP = 20
_PART = "_id, component"
# With no price, `+ 0` is still a number, and the product has no series.
_FOR_A_DAY = "* 24 * on () group_left () (vector($price + 0) > 0)"
_BILLED = f"sum({bill()} >= 0)"
_UNBILLED = total("hypershift_cluster_unbilled_vcpus", _PART)
_UNCHECKED = f"({bill()} unless {unbilled_in_full()})"


def build() -> Dashboard:
    price = (
        TextBoxVariable("price")
        .label("Price of a vCPU-hour")
        .description("In your own currency, such as 0.04. Without it, costs are unknown.")
        .default_value("")
    )
    return board(
        "hypershift-fleet",
        "Fleet billing",
        "Billed and unbilled vCPUs of all hosted clusters. Invoices come from the ledger, not from here.",
        [price],
        {
            "Now": _headlines(),
            "Clusters": _clusters(),
            "Witnesses": _witnesses(),
            "Idle and namespaces": _idle(),
            "Over time": _history(),
        },
    )


def _headlines() -> list[Panel]:
    return [
        number("Billed vCPUs", "The sum over the clusters whose bill can be computed.", _BILLED),
        number(
            "Unbilled vCPUs",
            "Running, not transitional and not billed, by any witness. Clusters that are not checked may have more.",
            _UNBILLED,
            warn_above_zero=True,
        ),
        number(
            "Unbilled cost a day",
            "The unbilled vCPUs for 24 hours, at the price above.",
            f"{_UNBILLED} {_FOR_A_DAY}",
            unit="locale",
            decimals=2,
            warn_above_zero=True,
        ),
        number(
            "Uncomputable clusters",
            "Their bill is -1, and they are left out of the billed vCPUs.",
            f"sum({bill()} < bool 0)",
            warn_above_zero=True,
        ),
        number(
            "Clusters not checked",
            "Their Nodes, NodeClaims or sizes are unknown, so their unbilled vCPUs are not known in full.",
            f"count({_UNCHECKED}) or 0 * count({bill()})",
            warn_above_zero=True,
        ),
        coverage(),
    ]


def _clusters() -> list[Panel]:
    unbilled = total("hypershift_cluster_unbilled_vcpus", f"{_CLUSTER}, component", by=_CLUSTER)
    reasons = (
        "hypershift_shadow_cluster_vcpus_computation_error or (hypershift_cluster_vcpus_computation_error"
        " and ignoring (reason) hypershift_cluster_reported_vcpus)"
    )
    return [
        listing(
            "Worst clusters",
            "Every cluster, the most unbilled vCPUs first. Reported is what status alone gives.",
            _CLUSTER,
            Column("Unbilled, at least", unbilled),
            Column("Cost a day, at least", f"round({unbilled} {_FOR_A_DAY}, 0.01)", "locale"),
            Column("Billed", bill(by=_CLUSTER), words=UNCOMPUTABLE),
            Column("Live", in_full("hypershift_cluster_live_vcpus", by=_CLUSTER)),
            Column(
                "Reported", f"max by ({_CLUSTER}) (hypershift_cluster_reported_vcpus)", words=UNCOMPUTABLE
            ),
            Column("Overbilled", in_full("hypershift_cluster_overbilled_vcpus", by=_CLUSTER)),
            width=16,
        ),
        listing(
            "Uncomputable bills",
            "Why a bill is -1.",
            f"{_CLUSTER}, reason",
            Column("Billed", f"-max by ({_CLUSTER}, reason) ({reasons})", words=UNCOMPUTABLE),
            width=8,
            empty=NONE_SEEN,
        ),
    ]


def _witnesses() -> list[Panel]:
    up = f"max by ({_CLUSTER}, witness) (hypershift_cluster_witness_up)"
    return [
        listing(
            "Witnesses by cluster",
            "The most contradictions first: machines of which the guest says what cannot be true. "
            "A witness is not read if it is off or does not cover the platform.",
            _CLUSTER,
            Column("Contradictions", f"max by ({_CLUSTER}) (hypershift_cluster_contradictions)"),
            *(
                Column(title, witness_state(witness, by=_CLUSTER), words=WITNESS_STATES)
                for witness, title in WITNESS_TITLES.items()
            ),
            width=16,
        ),
        listing(
            "Clusters by witness",
            "For how many clusters each witness is down and up. The cloud is EC2. One that is off has no row.",
            "witness",
            Column("Down", f"sum by (witness) (1 - {up})"),
            Column("Up", f"sum by (witness) ({up})"),
            width=8,
        ),
    ]


def _idle() -> list[Panel]:
    idle, billed = idle_vcpus(), f"({bill(by=_CLUSTER)} >= 0)"
    place = "cluster_name, _id, workload_namespace"
    cpu = guest_sum("resource_requests", place, 'resource="cpu"')
    return [
        listing(
            "Most idle clusters",
            "Billed vCPUs that no pod requests, the most first. They are unknown while a guest's pods are.",
            _CLUSTER,
            Column("Idle", idle),
            Column("Cost a day", f"round({idle} {_FOR_A_DAY}, 0.01)", "locale"),
            Column("Idle share", f"{idle} / ({billed} > 0)", "percentunit"),
            Column("Requested", requested_vcpus()),
            Column("Billed", bill(by=_CLUSTER), words=UNCOMPUTABLE),
            width=16,
        ),
        listing(
            "Largest namespaces",
            f"The {_TOP} that request the most CPU, in the guests whose pods are known.",
            place,
            Column("CPU cores", f"topk({_TOP}, {cpu})"),
            width=8,
        ),
    ]


def _history() -> list[Panel]:
    computable = f"hypershift_cluster_component_vcpus and on (_id) {bill()} >= 0"
    other = "min by (_id) (hypershift_cluster_vcpus >= 0 unless hypershift_cluster_reported_vcpus)"
    reported = "max by (_id) (hypershift_cluster_reported_vcpus >= 0)"
    return [
        graph(
            "Billed vCPUs by component",
            "The parts add up to the billed vCPUs: uncomputable clusters are left out.",
            {"{{component}}": total(computable, _PART, by="component")},
            stacked=True,
        ),
        graph(
            "Unbilled vCPUs by component",
            "Unattributed machines belong to no NodePool and no NodeClaim.",
            {"{{component}}": total("hypershift_cluster_unbilled_vcpus", _PART, by="component")},
            stacked=True,
        ),
        graph(
            "What other counts miss",
            "How far they are below the bill, over the clusters where both are known. "
            "The other source is usually the HyperShift operator.",
            {
                "management cluster's status": f"sum(clamp_min(({bill()} >= 0) - {reported}, 0))",
                "other source": f"sum(clamp_min(({bill()} >= 0) - {other}, 0))",
            },
        ),
        graph(
            "Transitional and overbilled vCPUs",
            "Both are normal for a while during a rollout.",
            {
                state: total(f"hypershift_cluster_{state}_vcpus", _PART)
                for state in ("transitional", "overbilled")
            },
        ),
    ]
