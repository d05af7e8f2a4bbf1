"""The fleet's headline figures."""

from collections.abc import Sequence

from attrs import frozen

from exporter.counting.bill import Bill


@frozen
class Summary:
    total: int  # clusters
    billed: int  # vCPUs, without the bills that are -1
    unbilled: int  # vCPUs, as far as they are known
    uncomputable: int  # clusters
    unchecked: int  # clusters whose Nodes or NodeClaims are unknown


def summarize(bills: Sequence[Bill]) -> Summary:
    return Summary(
        total=len(bills),
        billed=sum(bill.vcpus for bill in bills if not bill.error),
        unbilled=sum(bill.unbilled_vcpus or 0 for bill in bills),
        uncomputable=sum(bool(bill.error) for bill in bills),
        unchecked=sum(not bill.claims_known for bill in bills),
    )
