"""Compares the ledger with the truth, once a scenario has been played."""

from bisect import bisect_left
from collections import Counter, defaultdict
from datetime import datetime
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

from tests.simulation import pricing
from tests.simulation.history import CLOCK_SKEW, JOIN, SAMPLE_HOLD, Cover
from tests.simulation.rules import dues
from tests.simulation.scenario import END, START
from tests.simulation.world import ACCOUNTS, MONTH_EDGES, MONTHS, NODE_METERS

_ROW_KEYS = (
    *("vcpu_seconds", "cluster_seconds", "observed_seconds", "estimated_seconds", "incomplete_seconds"),
    *("amended_seconds", "unverified_seconds", "unbilled_vcpu_seconds"),
)


class _Where(NamedTuple):
    id: str
    billed: tuple
    due: list


class Judge:
    def __init__(self, scenario, contracts, ledger):
        self.seen = Counter()  # how much of each kind was compared, so that a run cannot pass by being empty
        self._scenario, self._contracts, self._ledger = scenario, contracts, ledger
        self._rows = defaultdict(Counter)  # by month, cluster ID and account
        self._usage = defaultdict(list)  # by month
        self._observed = Counter()  # by meter, cluster ID and class
        self._incomplete = defaultdict(Cover)  # by cluster ID

    def check_all(self):
        self._ledger.settle(END)
        by_month = [self._ledger.billed(start, END) for start, _ in MONTHS]
        for id, history in self._scenario.histories.items():
            self._check_cluster(id, history, [span for month in by_month for span in month.get(id, ())])
        reports = [self._ledger.report(start, END) for start, _ in MONTHS]
        self._check_rows(reports)
        self._check_names(reports)
        self._check_exceptions(reports)
        self._check_classes()
        self._check_charges()
        assert self._ledger.faults(END) == []
        self.seen["rollups"] += self._ledger.drop_rollups()
        assert reports == [self._ledger.report(start, END) for start, _ in MONTHS], "rollups differ"
        return self.seen

    def _check_cluster(self, id, history, spans):
        alive = Cover()
        for span in spans:
            assert span.start not in alive, f"{id}: {span} is billed twice"
            alive.add(span.start, span.end)
        edges = {START - 1, *self._contracts.changes, *MONTH_EDGES, *history.edges()}
        edges.update(*((span.start, span.end) for span in spans))
        edges.update(*(replica.owed.edges for replica in self._scenario.replicas))
        # The last month is calm, so nothing in it depends on what follows.
        edges = sorted(edge for edge in edges if START - 1 <= edge <= MONTH_EDGES[-1])
        found = dues(history, edges, alive.__contains__)
        self._check_life(id, history, found)
        self._check_nothing_is_lost(id, history, found)
        self._count_events(history, found)
        accounts = _permitted_accounts(history, found)
        for span in spans:
            inside = found[bisect_left(edges, span.start) : bisect_left(edges, span.end)]
            where = _Where(id, span, inside[:3])
            is_misdated = any(record.start == span.start for record in history.misdated)
            assert is_misdated or not span.contested, f"only one ran: {where}"
            for due in inside:
                assert span.account in accounts.get(due.start, [span.account]), f"wrong account: {where}"
                if due.cluster and due.cluster.uid in history.sighted:
                    deleting_at = history.sighted[due.cluster.uid].deleting_at or END
                    assert span.deleting == (deleting_at <= due.start), f"wrong control plane: {where}"
            self._add_up(id, span, inside)
        for span in _with_whole_averages(spans):
            inside = found[bisect_left(edges, span.start) : bisect_left(edges, span.end)]
            self._check_span(span, inside, _Where(id, span, inside[:3]))

    def _check_life(self, id, history, found):
        """A cluster counts from its creation to the last evidence of it, and not while it does not exist."""
        last_evidence, only_sampled = {}, set()
        for due in found:
            if due.view or _is_sampled(history, due):
                last_evidence[due.cluster.uid] = due.end
            only_sampled.update(
                each for each in history.sampled(due.start) if each.uid not in history.sighted
            )
        stated = [each for each in history.statements.values() if each.kind == "ended"]
        for end in (each.start for each in stated if each.end is None):
            last_evidence[history.truth.at(end - 1).uid] = end
            self.seen["stated ends"] += 1
        for due in found:
            cluster = due.cluster
            if any(each.start <= due.start < (each.end or 0) for each in stated):
                continue
            if cluster and due.quality == "absent" and due.start < last_evidence.get(cluster.uid, 0):
                assert cluster.uid not in history.sighted, f"{id} is left out: {due}"
                # Samples that close to another HostedCluster may be its own.
                clear = range(
                    cluster.created_at + 2 * SAMPLE_HOLD, history.gone_at(cluster.uid) - 2 * SAMPLE_HOLD
                )
                assert not (_is_sampled(history, due) and due.start in clear), f"{id} is left out: {due}"
            elif not cluster and due.quality != "absent":
                assert _may_seem_alive(history, due, only_sampled), (
                    f"{id} is billed while it did not exist: {due}"
                )

    def _count_events(self, history, found):
        for due in (due for due in found if due.cluster and due.quality != "absent" and not due.view):
            self.seen["reused IDs known only from samples"] += due.cluster.uid not in history.sighted
            other = due.cluster.companion
            self.seen["outages with a paused twin"] += bool(other and other.paused)
        self.seen["IDs used again"] += len(history.sighted) > 1
        for record in history.misdated:
            self.seen["records from after an end"] += history.believed_until(record) < record.end

    def _check_nothing_is_lost(self, id, history, found):
        for replica in self._scenario.replicas:
            for due in (due for due in found if due.start in replica.owed):
                for cluster in history.objects_at(due.start):
                    assert due.start in history.committed[replica.name, cluster.uid], (
                        f"{id} was seen but not written: {due}"
                    )

    def _check_span(self, span, inside, where):
        is_stated = span.amended and all(due.quality == "observed" and due.amended for due in inside)
        if span.quality == "observed" and not is_stated:
            assert all(due.view == JOIN for due in inside), f"observed without the join: {where}"
        if span.unverified:
            assert not any(due.shows_refuted for due in inside), f"a refuted figure is billed: {where}"
        seconds = span.end - span.start
        self.seen["refuted seconds"] += seconds * any(due.shows_refuted for due in inside)
        if span.quality != "observed" and not all(due.certain for due in inside):
            self.seen["seconds that are only marked"] += seconds
            return
        self.seen[f"{span.quality} seconds"] += seconds
        self.seen["averages"] += len({due.bill.vcpus for due in inside}) > 1
        self.seen["amended seconds"] += seconds * (span.amended and span.quality == "observed")
        assert {due.quality for due in inside} == {span.quality}, f"wrong quality: {where}"
        assert span.vcpu_seconds == sum(due.bill.vcpus * (due.end - due.start) for due in inside), (
            f"wrong vCPUs: {where}"
        )
        self.seen.update({due.rule for due in inside if due.rule})
        if all(due.bill.spot is not None for due in inside):
            spot = sum(due.bill.spot * (due.end - due.start) for due in inside)
            assert span.spot_vcpu_seconds == spot, f"wrong spot vCPUs: {where}"
        if not (span.amended and any(due.averaged or not due.certain for due in inside)):
            unbilled = sum(due.unbilled_vcpus * (due.end - due.start) for due in inside)
            assert span.unbilled_vcpu_seconds == unbilled, f"wrong unbilled vCPUs: {where}"
            # Taking vCPUs from a bill of 0 changes nothing, and so need not be marked.
            is_marked_right = span.amended == any(due.amended for due in inside) or not span.vcpu_seconds
            assert is_marked_right, f"wrongly marked as amended: {where}"
            self.seen["unbilled vCPU-seconds"] += unbilled

    def _add_up(self, id, span, inside):
        month = MONTH_EDGES[bisect_left(MONTH_EDGES, span.end) - 1]
        row, seconds = self._rows[month, id, span.account], span.end - span.start
        row["vcpu_seconds"] += span.vcpu_seconds
        row["unbilled_vcpu_seconds"] += span.unbilled_vcpu_seconds
        row[f"{span.quality}_seconds"] += seconds
        row["amended_seconds"] += seconds * (span.amended and span.quality == "observed")
        row["unverified_seconds"] += seconds * span.unverified
        if span.quality == "incomplete":
            self._incomplete[id].add(span.start, span.end)
        changes = (moment for moment in self._contracts.changes if span.start < moment < span.end)
        # A span that crosses a change of rate has one size. Only a slot is an average.
        levels = [
            ("vcpu", span.vcpu_seconds - span.spot_vcpu_seconds, False),
            ("vcpu", span.spot_vcpu_seconds, True),
        ]
        levels.append(("cluster", seconds * (not span.deleting), False))
        self._usage[month] += [
            pricing.Usage(start, span.account, meter, amount * (end - start) // seconds, is_spot)
            for start, end in pairwise([span.start, *changes, span.end])
            for meter, amount, is_spot in levels
        ]
        row["cluster_seconds"] += seconds * (not span.deleting)
        for due in inside:
            if span.quality == "observed" and not span.amended:
                for (meter, of_class), level in due.cluster.levels().items():
                    self._observed[meter, id, of_class] += level * (due.end - due.start)

    def _check_rows(self, reports):
        reported = {
            (start, row["id"], row["account"]): {key: row[key] or 0 for key in _ROW_KEYS}
            for (start, _), report in zip(MONTHS, reports, strict=True)
            for row in report["clusters"]
        }
        assert reported.keys() == self._rows.keys(), "a report has the wrong rows"
        for key, row in reported.items():
            due = {name: self._rows[key][name] for name in _ROW_KEYS}
            assert row == due, f"wrong row {key}: {row} against {due}"

    def _check_names(self, reports):
        """No customer learns what another has called a cluster."""
        for row in (row for report in reports for row in report["clusters"] if row["account"] != "umbrella"):
            history = self._scenario.histories[row["id"]]
            named = [
                each
                for at in history.truth.times
                for each in history.objects_at(at)
                if each.uid == row["name"]
            ]
            owners = {owner for each in named for owner in (each.account, each.namespace)}
            assert row["account"] in owners or not named, f"another customer's name: {row}"

    def _check_exceptions(self, reports):
        """Incomplete time is an exception now, and was one at some close."""
        now, accepted = _incomplete_exceptions(reports), _incomplete_exceptions(self._scenario.closed_reports)
        for id in {*now, *self._incomplete}:
            edges = self._incomplete[id].edges
            assert now[id].edges == edges, f"the exceptions of {id} are not its incomplete time"
            before = list(accepted[id].edges)
            for start, end in zip(edges[::2], edges[1::2], strict=True):
                accepted[id].add(start, end)
            assert accepted[id].edges == before, f"no close showed all the incomplete time of {id}"

    def _check_classes(self):
        for meter in NODE_METERS:
            due = {key[1:]: seconds for key, seconds in self._observed.items() if key[0] == meter and seconds}
            found = self._ledger.observed_usage(meter, START, MONTH_EDGES[-1], END)
            assert found == due, f"wrong {meter} by class: {set(found.items()) ^ set(due.items())}"

    def _check_charges(self):
        """The closed months with their corrections equal the truth as it is known at the end."""
        charged, totals = defaultdict(Counter), {}
        for report in self._scenario.closed_reports:
            for invoice in report["accounts"]:
                assert Fraction(invoice["total"]) == _sum(invoice["lines"])
                for line in invoice["lines"]:
                    charged[line["period"]][invoice["account"]] += 0 if _is_credit(line) else _sum([line])
                    self.seen["corrections"] += line["kind"] == "correction"
        for month, report in zip(MONTHS, self._scenario.closed_reports, strict=True):
            due = totals[month[0]] = pricing.month_totals(
                self._contracts, month, self._usage[month[0]], self.seen
            )
            found = charged[report["period"]]
            assert found == due, f"wrong charges for {report['period']}: {found} against {due}"
        for account in ACCOUNTS:
            self._check_credits(account, {start: due[account] for start, due in totals.items()})

    def _check_credits(self, account, totals):
        """At each close, what is left of the credits then in force lowers the invoice, as far as 0."""
        used, moved_between_months = Counter(), False  # `used` is by the month that a line is about
        reports = self._scenario.closed_reports
        for start, report, credits in zip(totals, reports, self._scenario.credits_at_closings, strict=True):
            granted = Counter()
            for owner, month, amount in credits:
                granted[month] += Fraction(amount) if owner == account and month <= start else 0
            invoice = next((found for found in report["accounts"] if found["account"] == account), None)
            lines, where = invoice["lines"] if invoice else [], f"{account} in {report['period']}"
            for line in filter(_is_credit, lines):
                used[line["period"]] -= _sum([line])
            own = used[report["period"]]
            balance, subtotal = granted.total() - used.total() + own, _sum(lines) + own
            assert balance >= 0, f"more was credited than granted: {where}"
            assert own == min(balance, max(subtotal, 0)), f"wrong credit: {where}"
            assert not invoice or Fraction(invoice["credit_left"] or 0) == balance - own, (
                f"wrong rest: {where}"
            )
            moved_between_months |= _sum(line for line in lines if line["kind"] == "correction") != 0
            self.seen["credits"] += own > 0
        assert used.total() <= sum(totals.values()), f"a credit of {account} was paid out"
        if not moved_between_months:
            by_month = [used[report["period"]] for report in reports]
            assert by_month == pricing.credits_used(granted, totals), f"wrong credits for {account}: {used}"


def _with_whole_averages(spans):
    """A deletion may begin within an average, of which only the sum is exact."""
    joined = []
    for span in spans:
        last = joined[-1] if joined else None
        if (
            last
            and last.end == span.start
            and last.average == span.average is not None
            and last.deleting != span.deleting
        ):
            sums = {key: getattr(last, key) + getattr(span, key) for key in span._fields if "seconds" in key}
            joined[-1] = last._replace(end=span.end, **sums)
        else:
            joined.append(span)
    return joined


def _sum(lines):
    return sum(Fraction(line["amount"]) for line in lines)


def _is_credit(line):
    return "credit" in (line["kind"], line["corrects"])


def _is_sampled(history, due):
    return due.cluster and due.cluster.uid in (each.uid for each in history.sampled(due.start))


def _may_seem_alive(history, due, only_sampled):
    """`only_sampled` has the HostedClusters that have samples, and that no replica saw."""
    if history.sampled(due.start) or (history.sampled(due.end) and history.truth.at(due.end - SAMPLE_HOLD)):
        return True
    for record in history.misdated:
        if record.cluster.created_at <= due.start and due.end <= history.believed_until(record) + CLOCK_SKEW:
            return True
    # Samples in one namespace do not tell when one HostedCluster went and the next came.
    objects = [each for at in history.truth.times for each in history.objects_at(at)]
    earlier = {each.namespace for each in objects if each.created_at < due.start}
    later = (each.created_at for each in history.sighted.values() if each.created_at > due.start)
    next_sighted = min(later, default=END)
    return any(
        due.start < each.created_at < next_sighted and each.namespace in earlier for each in only_sampled
    )


def _permitted_accounts(history, found):
    """Unrecorded time takes the account before it, but never that of an earlier HostedCluster or a paused copy."""
    ever, by_namespace, restores = defaultdict(set), defaultdict(set), []
    for cluster in (each for at in history.truth.times for each in history.objects_at(at)):
        ever[cluster.uid].add(cluster.account)
        if cluster.uid in history.sighted:
            by_namespace[cluster.namespace].add(cluster.account)
        if cluster.paused and cluster.companion:
            restores.append({cluster.uid, cluster.companion.uid})
    permitted, last_recorded = {}, {}
    for due in found:
        cluster = due.cluster
        if due.view:
            last_recorded[cluster.uid] = {cluster.account}
        if due.account:
            permitted[due.start] = {due.account}
        elif due.view:
            permitted[due.start] = {cluster.account}
        elif cluster and cluster.uid in history.sighted:
            permitted[due.start] = last_recorded.get(cluster.uid, ever[cluster.uid]).copy()
            # Until the new one is seen to run, nothing says which of the two did.
            for uids in restores:
                if cluster.uid in uids and not _was_seen_restored(found, uids, due.start):
                    permitted[due.start].update(*(ever[uid] for uid in uids))
                    permitted[due.start].update(each.namespace for each in history.sampled(due.start))
        elif _is_sampled(history, due):
            namespaces = {each.namespace for each in history.sampled(due.start)}
            permitted[due.start] = namespaces.union(*(by_namespace[name] for name in namespaces))
    return permitted


def _was_seen_restored(found, uids, moment):
    recorded = [due for due in found if due.view and due.cluster.uid in uids and due.start < moment]
    return any(
        due.cluster.created_at > recorded[0].cluster.created_at and not due.is_empty for due in recorded
    )


def _incomplete_exceptions(reports):
    times = defaultdict(Cover)
    for exception in (each for report in reports for each in report["exceptions"]):
        if exception["kind"] == "incomplete":
            start, end = (int(datetime.fromisoformat(exception[key]).timestamp()) for key in ("start", "end"))
            times[exception["id"]].add(start, end)
    return times
