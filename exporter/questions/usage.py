"""`usage`: quantities over time."""

from functools import cache, partial

from attrs import evolve, frozen

from exporter.invoicing.months import Months
from exporter.metering.meters import METERS
from exporter.model.accounts import Accounts
from exporter.model.period import Period
from exporter.model.times import format_time
from exporter.questions.files import file_name, safe_name
from exporter.questions.options import TIME, Option, OptionError, choice, keys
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
from exporter.rating.tariff import Tariff
from exporter.render.usage import render
from exporter.usage.totals import IsExempt, Step, UsageQuery, parse_keys, query_usage


@frozen(kw_only=True, slots=False)
class UsageQuestion(Question):
    """Billed quantities over time. With prices, also what is chargeable of them."""

    name = "usage"
    needs_prices = False

    period: Period | None = PERIOD.field()
    start: int | None = Option(TIME, "In place of --period: from when.").field()
    end: int | None = Option(TIME, "Until when, not included.").field()
    meter: str = Option(choice(METERS), "What to measure.", "vcpu").field()
    step: Step | None = Option(
        choice(["hour", "day", "month"]), "A row for each. Default: one for the whole time."
    ).field()
    by: tuple[str, ...] = Option(
        keys(parse_keys, "account,instance_type"),
        "Split by account, cluster, quality, component, pool, karpenter_pool, instance_type, arch, "
        "capacity_type, platform, region, storage_class or label:KEY.",
        "",
    ).field()
    account: str | None = ACCOUNT.field()
    cluster: str | None = CLUSTER.field()
    format: str = FORMAT.field()
    max_gap: int = MAX_GAP.field()

    def __attrs_post_init__(self) -> None:
        _ = self.query

    @property
    def query(self) -> UsageQuery:
        start, end = self.start, self.end
        if start is None and end is None:
            start, end = self.month.start, self.month.end
        elif start is None or end is None or self.period:
            culprit = "period" if self.period else "start" if start is None else "end"
            raise OptionError("give either --period, or both --start and --end", culprit)
        elif start >= end:
            raise OptionError("--start must be before --end", "start")
        meter, for_people = METERS[self.meter], self.format == "table"
        return UsageQuery(
            meter, start, end, self.step, self.by, self.account, self.cluster, self.max_gap, for_people
        )

    def reads_prices(self, months: Months) -> bool:
        return True

    def answer(self, months: Months, pricing: Pricing | None, width: int | None = None) -> Answer:
        query = self.query
        if pricing:

            def exemptions(period: Period) -> IsExempt:
                prices = (
                    months.closed.prices(period, Accounts.named(()))
                    if period in months.closed
                    else pricing.prices
                )
                return cache(partial(Tariff(prices, "").is_exempt, query.meter))

            query = evolve(query, exemptions=exemptions)
        text = render(query, query_usage(months.records, query), self.format, width)
        when = self.period or format_time(query.start).partition("T")[0]
        return Answer(text, file_name(self.format, when, safe_name(self.account), self.name))
