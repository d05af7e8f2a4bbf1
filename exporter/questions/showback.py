"""`showback`: who held what was billed."""

from attrs import frozen

from exporter.invoicing.months import Months
from exporter.invoicing.showback.query import DEFAULT_KEYS, KEYS, Idle, Showback, ShowbackQuery, parse_keys
from exporter.invoicing.showback.split import showback
from exporter.model.period import Period
from exporter.questions.files import file_name, safe_name
from exporter.questions.options import ROW_LIMIT, Option, choice, keys
from exporter.questions.question import (
    ACCOUNT,
    CLUSTER,
    FORMAT,
    MAX_GAP,
    PERIOD,
    Answer,
    Pricing,
    Question,
)
from exporter.render.showback import DEFAULT_TOP, notes, render


@frozen(kw_only=True, slots=False)
class ShowbackQuestion(Question):
    """Each invoice, split among the namespaces or teams that held the capacity."""

    name = "showback"

    period: Period | None = PERIOD.field()
    by: tuple[str, ...] = Option(
        keys(parse_keys, "label:team"), f"Split by {', '.join(KEYS)} or label:KEY.", ",".join(DEFAULT_KEYS)
    ).field()
    account: str | None = ACCOUNT.field()
    cluster: str | None = CLUSTER.field()
    idle: Idle = Option(
        choice(["separate", "share"]),
        "Give what nobody requested a row of its own, or share it among each cluster's workloads.",
        "separate",
    ).field()
    top: int = Option(
        ROW_LIMIT, "Rows in each part of the table. JSON and CSV have every row.", str(DEFAULT_TOP)
    ).field()
    format: str = FORMAT.field()
    max_gap: int = MAX_GAP.field()

    def result(self, months: Months, pricing: Pricing | None) -> Showback:
        query = ShowbackQuery(self.by, self.account, self.cluster, self.idle)
        return showback(months, self.month, self.prices(months, pricing), self.max_gap, query)

    def answer(self, months: Months, pricing: Pricing | None, width: int | None = None) -> Answer:
        result = self.result(months, pricing)
        name = file_name(self.format, self.month, safe_name(self.account), self.name)
        return Answer(render(result, self.format, self.top, width), name, tuple(notes(result)))
