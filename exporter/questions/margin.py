"""`margin`: what each cluster earned, and what it cost the provider."""

from attrs import frozen

from exporter.errors import InputError
from exporter.invoicing.margin import Margins, margins
from exporter.invoicing.months import Months
from exporter.model.period import Period
from exporter.questions.files import file_name, safe_name
from exporter.questions.question import (
    ACCOUNT,
    FORMAT,
    MAX_GAP,
    PERIOD,
    Answer,
    Pricing,
    Question,
)
from exporter.render.margin import notes, render


@frozen(kw_only=True, slots=False)
class MarginQuestion(Question):
    """Each cluster's revenue beside what its control plane, and its VMs, requested in the management cluster."""

    name = "margin"

    period: Period | None = PERIOD.field()
    account: str | None = ACCOUNT.field()
    format: str = FORMAT.field()
    max_gap: int = MAX_GAP.field()

    def reads_prices(self, months: Months) -> bool:
        """Costs are never frozen with a month."""
        return True

    def result(self, months: Months, pricing: Pricing | None) -> Margins:
        if pricing is None:
            raise InputError("margin needs --prices, with a price file that has `costs`")
        return margins(months, self.month, pricing.prices, pricing.costs, self.max_gap, self.account)

    def answer(self, months: Months, pricing: Pricing | None, width: int | None = None) -> Answer:
        result = self.result(months, pricing)
        name = file_name(self.format, self.month, safe_name(self.account), self.name)
        return Answer(render(result, self.format, width), name, tuple(notes(result)))
