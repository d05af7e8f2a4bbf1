"""Break the rules in one place at a time, and list the changes that no test notices.

python -m tests.mutation.run [--sample N] [FILE or PACKAGE...]

The tests are collected once. Each mutant gets a forked process, where its code replaces that of the function
and the tests that reach the changed line run, the quickest first.
"""

import argparse
import gc
import importlib
import multiprocessing
import os
import pkgutil
import random
import resource
import sys
import time
from collections import defaultdict
from functools import partial
from pathlib import Path
from types import FunctionType

import pytest
from _pytest.runner import runtestprotocol
from hypothesis import Phase, settings

import exporter
from tests.mutation.mutants import mutants_of

_QUICK = (
    "tests/unit/counting",
    "tests/unit/contracts/test_money.py",
    "tests/unit/contracts/test_price_files.py::test_a_mistake_is_refused_with_its_line_and_cause",
    "tests/unit/contracts/test_rating.py",
    "tests/unit/contracts/test_rates.py",
    "tests/unit/contracts/test_slips.py",
    "tests/unit/contracts/test_tiers.py",
    "tests/unit/contracts/test_monthly_prices.py",
    "tests/unit/contracts/test_reading_prices.py",
    "tests/unit/ledger/test_price_file.py",
)
_WITH_LEDGER = ("tests/unit/ledger", "tests/unit/contracts")
# By package. Tests with a ledger make a run many times as long, so only those that need them get them.
TESTS = {
    "counting": _QUICK,
    "rating": _QUICK,
    "usage": _WITH_LEDGER,
    "invoicing": _WITH_LEDGER,
}
LEFT_OUT = (
    "not (postgres or upgrade or test_copy or test_merge or test_database or test_writers or test_recorder)"
)
MOST_BYTES = 2**31
SPARE_SECONDS = 10  # A mutant that needs this much more than three times its tests loops for ever.


def in_fork(work, timeout=None):
    """What `work` returns, or None if it crashed or ran out of time."""
    context = multiprocessing.get_context("fork")
    receiving, sending = context.Pipe(duplex=False)
    process = context.Process(target=lambda: sending.send(work()))
    process.start()
    sending.close()
    try:
        return receiving.recv() if receiving.poll(timeout) else None
    except EOFError:
        return None
    finally:
        process.kill()
        process.join()


def passes(test):
    return not any(report.failed for report in runtestprotocol(test, log=False, nextitem=None))


def coverage(tests, paths):
    """The seconds and index of each test, quickest first, by each file and line that it runs."""
    found, lines = defaultdict(list), set()

    def note_line(frame, *_):
        lines.add((frame.f_code.co_filename, frame.f_lineno))
        return note_line

    for index, test in enumerate(tests):
        began = time.process_time()
        sys.settrace(lambda frame, *_: note_line if frame.f_code.co_filename in paths else None)
        passed = passes(test)
        sys.settrace(None)
        if not passed:
            print(f"left out, since it fails with no mutant: {test.nodeid}", file=sys.__stderr__)
        seconds = time.process_time() - began
        for line in lines if passed else ():
            found[line].append((seconds, index))
        lines.clear()
    return {line: sorted(each) for line, each in found.items()}


def quickest(timed, budget):
    """At least one test, and more until they have used the budget."""
    indices, spent = [], 0
    for seconds, index in timed:
        if spent < budget:
            indices.append(index)
            spent += seconds
    return indices, spent


def survives(mutant, function, tests):
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    function.__code__ = mutant.code()
    return all(map(passes, tests))


class MutationRun:
    def __init__(self, mutants, budget):
        self.mutants = mutants
        self.budget = budget

    def pytest_runtestloop(self, session):
        tests, survivors = session.items, 0
        for module in pkgutil.walk_packages(exporter.__path__, "exporter."):
            if module.name != "exporter.__main__":  # Else each fork would import what its tests need.
                importlib.import_module(module.name)
        functions = {
            (each.__code__.co_filename, each.__code__.co_firstlineno): each
            for each in gc.get_objects()
            if type(each) is FunctionType and "<" not in each.__qualname__
        }
        gc.freeze()
        by_line = in_fork(lambda: coverage(tests, {mutant.path for mutant in self.mutants}))
        for mutant in self.mutants:
            indices, seconds = quickest(by_line.get((mutant.path, mutant.line), []), self.budget)
            function, chosen = functions[mutant.path, mutant.function_line], [tests[at] for at in indices]
            if not chosen or in_fork(
                partial(survives, mutant, function, chosen), 3 * seconds + SPARE_SECONDS
            ):
                survivors += 1
                print(f"{os.path.relpath(mutant.path)}:{mutant.line}: {mutant.change}", flush=True)
        print(f"{survivors} of {len(self.mutants)} mutants survived")
        return True


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="*", type=Path, help="default: all of the rules")
    parser.add_argument("--sample", type=int, help="try only so many mutants, chosen by a fixed seed")
    parser.add_argument("--seconds", type=float, default=5, help="of tests for each mutant")
    parser.add_argument("--tests", nargs="+")
    arguments = parser.parse_args()
    named = arguments.files or [Path("exporter", package) for package in TESTS]
    paths = [file for path in named for file in (sorted(path.glob("*.py")) if path.is_dir() else [path])]
    tests = arguments.tests or {test: None for path in paths for test in TESTS[path.parent.name]}
    mutants = [mutant for path in paths for mutant in mutants_of(path.resolve())]
    if arguments.sample:
        print(f"a sample of {len(mutants)} mutants")
        chosen = random.Random(0).sample(range(len(mutants)), min(arguments.sample, len(mutants)))
        mutants = [mutants[index] for index in sorted(chosen)]
    unshrunk = (Phase.explicit, Phase.generate)  # The first failure is enough.
    settings.register_profile("mutation", derandomize=True, deadline=None, database=None, phases=unshrunk)
    options = ["-q", "-p", "no:cacheprovider", "--tb=no", "--hypothesis-profile=mutation", "-k", LEFT_OUT]
    sys.exit(pytest.main([*options, *tests], plugins=[MutationRun(mutants, arguments.seconds)]))


if __name__ == "__main__":
    main()
