"""One sample account is collected by a marketplace, which has accepted all but its last record."""

from exporter.delivery import planning
from exporter.delivery.config import parse_plan
from exporter.invoicing.months import Months
from exporter.ledger.database import Database
from exporter.model.period import Period
from exporter.model.spans import DAY, HOUR
from exporter.rating.price_file import EXAMPLE, load_prices
from exporter.usage.billed import DEFAULT_MAX_GAP

_TERMS = """
destinations:
  aws:
    kind: aws_marketplace
    region: us-east-1
    dimensions:
      four_vcpu_hour: {meter: vcpu, per: 4}
      control_plane: {meter: cluster}
      gpu_hour: {meter: gpu}
accounts:
  initech:
    deliver: {to: aws, customer: "123456789012", product: example, from: SINCE}
"""


def seed_deliveries(location: str, now: int) -> None:
    """Store one delivery a day, which is quicker to make up than one an hour. Nothing is sent."""
    since = Period.containing(now).previous
    plan = parse_plan(_TERMS.replace("SINCE", str(since)).encode(), EXAMPLE, load_prices(EXAMPLE), now)
    with Database(location, "write") as database, database.writing("delivery") as connection:
        months = Months(connection, now)
        drafts = [
            planning.begin_draft(arrangement, None, months) for arrangement in plan.arrangements.values()
        ]
        for draft in drafts:
            draft.ends = [*range(since.start + DAY, now - now % HOUR, DAY), now - now % HOUR]
        planning.add_units(months, plan, drafts, {}, DEFAULT_MAX_GAP)
        drafts, totals, new = planning.records_of(connection, drafts, now)
        accepted = [delivery._replace(state="accepted") for delivery in new[:-1]]
        throttled = [delivery._replace(cause="throttled") for delivery in new[-1:]]
        planning.store(connection, drafts, totals, accepted + throttled)
