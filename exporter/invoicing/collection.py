"""Where each account is collected, and what is outstanding there, as of the last pass."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from attrs import frozen
from msgspec import Struct
from sqlalchemy import ColumnElement, Connection

from exporter.ledger import outbox, schema
from exporter.ledger.outbox import Delivery, Progress, Total, TotalKey
from exporter.model.period import Period


class DeliveryBalance(Struct, frozen=True):
    """One month of one dimension. These names are the keys of the JSON form."""

    account: str
    period: str
    destination: str
    dimension: str
    due: int
    accepted: int
    in_doubt: int
    outstanding: int  # not sent yet, and not paid for by another month's excess
    excess: int  # sent beyond what is now due, and not yet set against other usage


def balances(totals: Mapping[TotalKey, Total]) -> Iterator[DeliveryBalance]:
    of_dimensions = defaultdict[tuple[str, ...], list[tuple[TotalKey, Total]]](list)
    for key, total in sorted(totals.items()):
        of_dimensions[key.account, key.destination, key.dimension].append((key, total))
    for months in of_dimensions.values():
        short = [total.due - total.sent for _, total in months]
        # A pass sends the oldest units first, so an excess has paid for the oldest that are short.
        spare = used = min(sum(max(units, 0) for units in short), sum(max(-units, 0) for units in short))
        for (key, total), units in zip(months, short, strict=True):
            paid, spent = min(max(units, 0), spare), min(max(-units, 0), used)
            spare, used = spare - paid, used - spent
            left = max(units, 0) - paid, max(-units, 0) - spent
            yield DeliveryBalance(*key, total.due, total.accepted, total.in_doubt, *left)


@frozen
class Collection:
    """The state of one month's collection, for one account or all."""

    progress: Mapping[str, Progress]  # by account
    balances: Sequence[DeliveryBalance]
    # The deliveries in doubt, and the last refusal of each dimension that has units outstanding.
    unsettled: Sequence[Delivery]


def collection_of(connection: Connection, period: Period, account: str | None = None) -> Collection:
    totals = outbox.read_totals(connection, account)
    found = [balance for balance in balances(totals) if balance.period == str(period)]
    short = {
        (balance.account, balance.destination, balance.dimension) for balance in found if balance.outstanding
    }
    in_doubt, refused = [], {}
    for delivery in outbox.read_deliveries(connection, outbox.UNSETTLED, *of_month(period, account)):
        route = delivery.route
        if delivery.state == "in_doubt":
            in_doubt.append(delivery)
        elif (key := (route.account, route.destination, route.dimension)) in short:
            refused[key] = delivery
    return Collection(outbox.read_progress(connection, account), found, [*in_doubt, *refused.values()])


def of_month(period: Period, account: str | None) -> list[ColumnElement[bool]]:
    of_account = [] if account is None else [schema.delivery_routes.c.account == account]
    return [schema.deliveries.c.period == str(period), *of_account]
