"""What can happen to delivery and the month's end, over hours, and every alert that it should raise."""

from attrs import frozen

from exporter.metrics import families as f
from exporter.model.spans import DAY, HOUR

STEP = 300
LENGTH = 7 * HOUR
LIMITS = {"limit:hypershift_month_open:seconds": 5 * DAY, "limit:hypershift_backup_age:seconds": 2 * DAY}


@frozen
class Day:
    """`fires` has each alert's name and own labels, with its summary at the end."""

    series: list
    fires: tuple = ()
    limits: bool = True  # False: as shipped


def served(family, value, *labels, by="ab", away=()):
    """`value` is a number, or a function of the time that may give None. `by` has a letter for each exporter."""
    values = [
        None if at in away else value(at) if callable(value) else value for at in range(0, LENGTH + 1, STEP)
    ]
    text = " ".join("stale" if each is None else str(each) for each in values)
    own = "".join(f', {name}="{label}"' for name, label in zip(family.more, labels, strict=True))
    return [
        {"series": f'{family.name}{{job="exporter", instance="{each}"{own}}}', "values": text} for each in by
    ]


def hourly(at):
    return at - at % HOUR


def delivering(*more, up=1, last_pass=hourly, **where):
    own = [(f.DELIVERY_UP, up), (f.DELIVERY_LAST_PASS, last_pass), (f.DELIVERY_IN_DOUBT, 0, "aws")]
    return [series for each in (*own, *more) for series in served(*each, **where)]


def figures(*more, ledger="main", **where):
    own = [(f.MONTH_INFO, 1, ledger, "p"), (f.LEDGER_CREATED, LENGTH - 90 * DAY), (f.BLOCKING, 0, "2026-12")]
    return [series for each in (*own, *more) for series in served(*each, **where)]


def of_exporter(alert, summary, instance):
    return alert, {"job": "exporter", "instance": instance}, summary.format(instance)


AWS, MAIN = {"destination": "aws"}, {"ledger": "main"}
RESTART = {"away": (LENGTH - 2 * STEP,)}
BACKED_UP = (f.LAST_BACKUP, -DAY)
NEGLECTED = [(f.OLDEST_OPEN, LENGTH - 6 * DAY), (f.BLOCKING, 3, "2026-11"), (f.LAST_BACKUP, LENGTH - 3 * DAY)]
FAILING = "The delivery passes of exporter {} fail, or lack a destination's credentials."
STOPPED = "HyperShiftDeliveryAccountsStopped"

DAYS = {
    "all is well, though a record waits and one is refused now and then": Day(
        delivering(
            (f.DELIVERY_OLDEST, lambda at: hourly(at) - HOUR, "aws"),
            (f.DELIVERY_NEEDS_PERSON, 0, "aws"),
            (f.DELIVERY_STOPPED, lambda at: 1 if hourly(at) == HOUR else None, "aws", "acme", "refused"),
            up=lambda at: int(at != HOUR),
        )
        + figures(BACKED_UP, (f.OLDEST_OPEN, -4 * DAY))
    ),
    "prices, with nobody who closes or backs up": Day(
        figures(*NEGLECTED) + figures(ledger="other", by="c"), limits=False
    ),
    "a destination that is down, across a restart": Day(
        delivering((f.DELIVERY_OLDEST, LENGTH - 3 * HOUR - 4 * STEP, "aws"), **RESTART),
        [
            (
                "HyperShiftDeliveryLagging",
                AWS,
                "A record for aws is not delivered 3h 20m 0s after its hour began.",
            )
        ],
    ),
    "a failing replica's old figures": Day(
        delivering(by="a") + delivering((f.DELIVERY_OLDEST, -HOUR, "aws"), up=0, last_pass=0, by="b"),
        [of_exporter("HyperShiftDeliveryFailing", FAILING, "b")],
    ),
    "passes that stop, and that never began": Day(
        delivering(last_pass=lambda at: min(hourly(at), 4 * HOUR), by="a")
        + delivering(last_pass=None, by="b"),
        [of_exporter("HyperShiftDeliveryStalled", "Exporter {} makes no delivery passes.", x) for x in "ab"],
    ),
    "many held accounts, two refused ones and records to settle": Day(
        delivering(
            *((f.DELIVERY_STOPPED, 1, "aws", f"account-{number}", "held") for number in range(20)),
            *((f.DELIVERY_STOPPED, 1, "aws", name, "refused") for name in ("acme", "globex")),
            (f.DELIVERY_NEEDS_PERSON, 4, "aws"),
            **RESTART,
        ),
        [
            (STOPPED, AWS | {"reason": "held"}, "Delivery to aws is held for 20 accounts."),
            (STOPPED, AWS | {"reason": "refused"}, "Delivery to aws is refused for 2 accounts."),
            ("HyperShiftDeliveryRecordsUnsettled", AWS, "4 records for aws need a person to settle them."),
        ],
    ),
    "a neglected ledger beside a sound one": Day(
        figures(*NEGLECTED, **RESTART) + figures(BACKED_UP, ledger="other", by="c"),
        [
            ("HyperShiftMonthLeftOpen", MAIN, "A month that ended 6d 0h 0m 0s ago is still open."),
            (
                "HyperShiftMonthCloseBlocked",
                MAIN | {"period": "2026-11"},
                "2026-11 has 3 exceptions to fix before it is closed.",
            ),
            ("HyperShiftLedgerBackupOld", MAIN, "The ledger has had no good backup for 3d 0h 0m 0s."),
        ],
    ),
    "backups that never worked": Day(
        figures(),
        [("HyperShiftLedgerBackupOld", MAIN, "The ledger has had no good backup for 90d 0h 0m 0s.")],
    ),
    "only a shard that serves no backup's time": Day(
        served(f.MONTH_INFO, 1, "main", "p") + served(f.LEDGER_CREATED, -90 * DAY)
    ),
}
