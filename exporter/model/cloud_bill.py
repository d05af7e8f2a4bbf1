"""What a cloud's cost export says of the instances that ran in one month."""

from collections.abc import Sequence
from decimal import Decimal

from attrs import frozen

from exporter.model.spans import Span


class CloudRun(Span, frozen=True, gc=False):
    """Consecutive rows of one type and step that are each used in full, or one partly used row."""

    instance_type: str  # "" if the export does not tell
    used: int  # seconds that the instance ran within the span, at most its length
    step: int  # length in seconds of the rows that it was made of


@frozen
class CloudInstance:
    instance_id: str
    tag: str  # the first value that the asked-for tag had; "" if none
    runs: Sequence[CloudRun]  # in order of start; partly used ones can overlap, as when the type changes
    cost: Decimal | None  # amortised; None if the export has no cost for some row


@frozen
class CloudBill:
    instances: Sequence[CloudInstance]
    currency: str | None  # None if the export names none
    covers: Span  # from the first start to the last end of AWS's usage rows in the month
