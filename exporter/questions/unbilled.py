"""`unbilled`: what ran without being billed."""

from collections.abc import Iterator, Sequence

from attrs import frozen

from exporter.invoicing.months import Months
from exporter.invoicing.unbilled import PricedEpisode, unbilled_episodes, unchecked_clusters
from exporter.model.display import counted
from exporter.model.period import Period
from exporter.questions.files import file_name
from exporter.questions.options import SECONDS, Option
from exporter.questions.question import FORMAT, MAX_GAP, PERIOD, Answer, Pricing, Question
from exporter.render.unbilled import render
from exporter.usage.episodes import DEFAULT_MIN_DURATION


@frozen
class Unbilled:
    episodes: Sequence[PricedEpisode]  # the largest first
    unchecked: Sequence[str]  # clusters in which more may have run unbilled

    def notes(self) -> Iterator[str]:
        if self.unchecked:
            yield (
                f"more may have run unbilled: for longer than --max-gap, no Nodes are on record for "
                f"{counted(len(self.unchecked), 'cluster')}, such as {self.unchecked[0]}"
            )


@frozen(kw_only=True, slots=False)
class UnbilledQuestion(Question):
    """Each span in which Nodes ran unbilled, and its worth, the largest first."""

    name = "unbilled"

    period: Period | None = PERIOD.field()
    min_duration: int = Option(
        SECONDS, "Leave out shorter episodes.", f"{DEFAULT_MIN_DURATION // 60}m"
    ).field()
    format: str = FORMAT.field()
    max_gap: int = MAX_GAP.field()

    def result(self, months: Months, pricing: Pricing | None) -> Unbilled:
        prices = self.prices(months, pricing)
        return Unbilled(
            unbilled_episodes(months, self.month, prices, self.max_gap, self.min_duration),
            unchecked_clusters(months, self.month, self.max_gap),
        )

    def answer(self, months: Months, pricing: Pricing | None, width: int | None = None) -> Answer:
        result = self.result(months, pricing)
        text = render(result.episodes, self.format, width)
        return Answer(text, file_name(self.format, self.month, self.name), tuple(result.notes()))
