"""Rewrites what format 1 stored. It kept a total, an account and the parts in words, but no classes."""

import functools
from collections import Counter
from collections.abc import Iterator

import msgspec
import structlog
from msgspec import UNSET
from msgspec.structs import replace
from sqlalchemy import Connection, text

from exporter.invoicing.closed import STATEMENT, texts_of
from exporter.invoicing.detail import ClusterDetail, Detail, Share, details_of
from exporter.invoicing.report import ClusterUsage, ExceptionSpan, Problem, Report
from exporter.invoicing.statement import statements
from exporter.ledger import closings
from exporter.ledger.closings import PackedText
from exporter.ledger.database import Database
from exporter.ledger.items import digest
from exporter.ledger.objects import note_later_accounts
from exporter.ledger.tracks import TrackKey
from exporter.ledger.writing import Offer, write_intervals
from exporter.metering.meters import CLUSTER, METERS, VCPU
from exporter.metering.observations import IMPORTED_UID
from exporter.metering.states import UNCLASSED_VCPU, UNRECORDED, Item, Missing, Setting, State, Summand
from exporter.migrations.baselines import without_amendments
from exporter.model.accounts import ALL_ACCOUNTS
from exporter.model.machines import MachineClass
from exporter.model.period import Period
from exporter.model.spans import Span
from exporter.model.times import parse_time
from exporter.rating.lines import Line
from exporter.rating.prices import Prices
from exporter.rating.tariff import Tariff
from exporter.rating.usage_lines import average_list_price, line_rate
from exporter.reports.report_formats import FORMATS
from exporter.usage.records import Records

log = structlog.get_logger()

_ROWS_AT_ONCE = 5000
_COLUMNS = "start_at, end_at, vcpus, account, parts_id"
_TRACK = text(
    "SELECT cluster_id, uid, first_account, object_id, known, paused FROM tracks "
    "JOIN objects ON objects.id = object_id WHERE tracks.id = :track"
)
_SEALED = text(
    f"SELECT {_COLUMNS} FROM intervals WHERE track_id = :track ORDER BY end_at LIMIT {_ROWS_AT_ONCE}"
)


def move_intervals(track_id: int, connection: Connection) -> bool:
    """Move a track's earliest intervals to today's tables. Return whether none is left."""
    track = {"track": track_id}
    if not (found := connection.execute(_TRACK, track).first()):
        return True
    cluster_id, uid, first_account, object_id, known, paused = found
    if rows := connection.execute(_SEALED, track).all():
        moved = text("DELETE FROM intervals WHERE track_id = :track AND end_at <= :end")
        connection.execute(moved, track | {"end": rows[-1].end_at})
    if is_last := not rows:
        rows = connection.execute(text(f"SELECT {_COLUMNS} FROM tracks WHERE id = :track"), track).all()
        connection.execute(text("DELETE FROM tracks WHERE id = :track"), track)

    @functools.cache
    def state(vcpus: int, account: str, parts_id: int) -> State:
        document = connection.scalar(text("SELECT document FROM parts WHERE id = :id"), {"id": parts_id})
        if digest(document or "") != parts_id:  # Parts only explain a bill, so the bill stays.
            log.warning("some intervals lose their parts, which are damaged", cluster_id=cluster_id)
            document = "[]"
        parts = [Summand(*part) for part in msgspec.json.decode(document)]
        missing: list[Item] = [
            Missing(part.component, part.name, part.source) for part in parts if part.vcpus is None
        ]
        items = [*parts, *(() if known else missing or [UNRECORDED])]
        return State(Setting(account), ((UNCLASSED_VCPU, vcpus), *((item, 1) for item in items)))

    # Format 1 did not tell the join from status, and called both observed.
    key = TrackKey(
        cluster_id, object_id, "imported" if uid == IMPORTED_UID else "measured", bool(known), bool(paused)
    )
    write_intervals(connection, [Offer(row[0], row[1], state(*row[2:]), key) for row in rows])
    note_later_accounts(
        connection, {(object_id, row.account) for row in rows if row.account not in ("", first_account)}
    )
    return is_last


def move_reports(database: Database, connection: Connection, period: Period) -> None:
    month = {"period": str(period)}
    rows = connection.execute(
        text("SELECT format, body, checksum FROM closed_reports WHERE period = :period"), month
    )
    texts = [PackedText.of(name, body)._replace(checksum=checksum) for name, body, checksum in rows]
    closings.save_texts(database, connection, period, texts)
    connection.execute(text("DELETE FROM closed_reports WHERE period = :period"), month)


def month_in_parts(connection: Connection, period: Period, now: int) -> list[PackedText]:
    """Work out the texts that a closed month has today, from the printed reports that are all format 1 stored."""

    @functools.cache
    def printed(month: str) -> Report:
        return msgspec.json.decode(closings.closed_body(connection, Period.parse(month), "json"), type=Report)

    report = printed(str(period))
    invoices = [
        replace(
            invoice,
            lines=[_with_rate(line, invoice.account, printed(line.period).prices) for line in invoice.lines],
        )
        for invoice in report.accounts
    ]
    own_rows = list(_as_their_accounts_see_them(report))
    exceptions = [_with_accounts(exception, own_rows) for exception in report.exceptions]
    report = replace(report, accounts=invoices, exceptions=exceptions, rules=1)
    texts = list(texts_of(report, _details(Records(connection, now), report)))
    for account, statement in statements(replace(report, clusters=own_rows)).items():
        # The printed checksum is of a statement whose exceptions had no `account` key.
        own = [replace(exception, account=UNSET) for exception in statement.exceptions]
        texts.append(PackedText.of(STATEMENT + account, FORMATS["json"](replace(statement, exceptions=own))))
    return texts


def _with_rate(line: Line, account: str, prices: Prices | None) -> Line:
    assert prices
    tariff, time = Tariff(prices, account), Span(parse_time(line.start), parse_time(line.end))
    chosen = tariff.rate_for(METERS[line.meter or ""], MachineClass(), time.start)
    assert chosen, "every line of a closed month has a price"
    evenly = {(part.start, MachineClass()): part.seconds for part in tariff.rate_spans(time.start, time.end)}
    list_price = average_list_price(tariff, chosen, evenly) if chosen.scope == "account" else None
    return replace(line, rate=line_rate(chosen), list_price=line.price if list_price is None else list_price)


def _as_their_accounts_see_them(report: Report) -> Iterator[ClusterUsage]:
    """Yield the cluster rows without other customers' names. Format 1 named a row after its ID's latest holder."""
    accounts = report.chosen_accounts().union(report.prices.accounts if report.prices else ())
    namespaces_are_accounts = any(row.namespace == row.account for row in report.clusters)
    for row in report.clusters:
        names_hidden_account = row.namespace != row.account and (
            namespaces_are_accounts or row.namespace in accounts
        )
        yield replace(row, namespace="", name=row.id) if names_hidden_account else row


def _with_accounts(exception: Problem, rows: list[ClusterUsage]) -> Problem:
    if exception.id is None:
        return replace(exception, account=exception.subject.removeprefix("account "))
    parts = [
        ExceptionSpan(row.account, row.subject, exception.start, exception.end)
        for row in rows
        if row.id == exception.id and (exception.kind != "incomplete" or row.incomplete_seconds)
    ]
    return replace(exception, parts=parts or UNSET)


def _details(records: Records, report: Report) -> dict[str, Detail]:
    """Rebuild each account's detail from the ledger without later amendments, the nearest to what was closed."""
    closed_at = parse_time(report.closed_at or "")
    earlier = without_amendments(records, lambda amendment: amendment.made_at > closed_at)
    window = records.window(Period.parse(report.period))
    found = details_of(earlier, window, report.prices, ALL_ACCOUNTS)
    rows = {(row.account, row.id): row for row in report.clusters}
    details = {row.account: found.get(row.account, Detail()) for row in report.clusters}
    return {
        account: Detail(
            detail.classes,
            [
                _as_billed(cluster, rows[account, cluster.id])
                for cluster in detail.clusters
                if (account, cluster.id) in rows
            ],
            is_rebuilt=True,
        )
        for account, detail in details.items()
    }


def _as_billed(cluster: ClusterDetail, row: ClusterUsage) -> ClusterDetail:
    """Scale the cluster's shares to what it was billed for, whatever facts and rules have come since."""
    billed, recorded = {VCPU.key: row.vcpu_seconds, CLUSTER.key: row.cluster_seconds}, Counter[str]()
    for share in (share for day in cluster.days for share in day.shares):
        recorded[share.meter] += share.amount

    def scaled(share: Share) -> Share:
        amounts = share.amount, share.while_incomplete, share.while_amended
        parts = (amount * billed[share.meter] // recorded[share.meter] for amount in amounts)
        return Share(share.class_index, share.meter, share.rate_id, *parts)

    days = [
        replace(day, shares=[share for share in map(scaled, day.shares) if share.amount])
        for day in cluster.days
    ]
    return replace(cluster, days=days)
