"""What the sample fleet's provider decided about its past: amendments, and the close of all but the last month."""

from exporter.invoicing.amending import amend
from exporter.invoicing.closing import CloseRequest, close_month
from exporter.ledger.amendments import Amendment, AmendmentKind
from exporter.ledger.database import Database
from exporter.model.period import Period
from exporter.model.spans import DAY, HOUR
from exporter.rating.price_file import EXAMPLE, load_prices
from exporter.reports.report_formats import render_all
from exporter.usage.billed import DEFAULT_MAX_GAP


def seed_decisions(location: str, now: int) -> None:
    """The last month and the running one stay as recorded, so that any price file can be tried on them."""
    later = Period.containing(now).previous.previous
    earlier = later.previous

    def draft(
        month: Period, kind: AmendmentKind, days: range, reason: str, vcpus: int | None, note: str | None
    ) -> Amendment:
        start, end = month.start + days.start * DAY, month.start + days.stop * DAY
        return Amendment(0, "", kind, start, end, vcpus, None, reason, month.end + 9 * HOUR, note)

    orphan_days = range(17, 22)
    amendments = [
        ("globex-web", draft(earlier, "waive", orphan_days, "Karpenter lost the machine", None, None)),
        (
            "globex-web",
            draft(later, "recover", orphan_days, "it ran their pods", None, "A Node without a pool."),
        ),
        (
            "acme-prod",
            draft(later, "add_vcpus", range(7, 10), "support case", -4, "One faulty Node is not charged."),
        ),
    ]
    request = CloseRequest(load_prices(EXAMPLE), DEFAULT_MAX_GAP)
    with Database(location, "write") as database:
        with database.writing() as connection:
            for cluster, amendment in amendments:
                amend(connection, cluster, amendment, DEFAULT_MAX_GAP)
        for month in (earlier, later):
            close_month(database, month, request, month.end + DAY + 10 * HOUR, render_all)
