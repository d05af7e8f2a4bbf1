"""The part of `serve` that puts money into the metrics."""

from collections.abc import Callable

from exporter.cli.recording import Recording
from exporter.cli.upkeep import WORKER_MIB
from exporter.errors import InputError
from exporter.fleet.fleet import Fleet
from exporter.money.month import WorkedOutMonth
from exporter.money.prices_in_force import PricesInForce
from exporter.money.running_month import RunningMonth
from exporter.money.series import MoneySeries
from exporter.web.problems import RequestError
from exporter.web.workers import WorkerEndedError, Workers


def money_series(
    fleet: Fleet, prices: PricesInForce, recording: Recording | None, interval: float
) -> MoneySeries:
    if recording is None:
        return MoneySeries(fleet, prices, None)
    workers = Workers(WORKER_MIB * 2**20)  # Requests have their own, so neither waits for the other.

    async def run(job: Callable[[], WorkedOutMonth]) -> WorkedOutMonth:
        try:
            return await workers.run(job)
        except MemoryError:
            raise InputError(f"it needs more than {WORKER_MIB} MiB of memory") from None
        except WorkerEndedError:
            raise InputError("its process was ended, probably for lack of memory") from None
        except RequestError as fault:
            raise InputError(fault.message) from None

    is_first = fleet.settings.shard.owns_management
    return MoneySeries(
        fleet, prices, RunningMonth(recording.location, prices, interval, run, serves_accounts=is_first)
    )
