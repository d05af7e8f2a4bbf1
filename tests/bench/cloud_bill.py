"""Reading a CUR 2.0 export of ten million instance-hours, as gzip and as Parquet.

python -m tests.bench.cloud_bill [INSTANCES]
"""

import multiprocessing
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import duckdb

from exporter.model.period import Period
from exporter.model.spans import HOUR
from exporter.sources.cloud_bill import read_cloud_bill
from tests.bench.measure import megabytes, show

MONTH, HOURS, PARTS = Period(2026, 11), 720, 4
# An instance's hours are spread over all parts, and no two neighbouring rows are the same instance's.
ROWS = """
SELECT 'line-' || hash(n, hour) AS identity_line_item_id,
    if(n % 3 = 0, 'SavingsPlanCoveredUsage', 'Usage') AS line_item_line_item_type,
    {start} AS line_item_usage_start_date, {end} AS line_item_usage_end_date,
    'AmazonEC2' AS line_item_product_code, 'EUW2-BoxUsage:m5.4xlarge' AS line_item_usage_type,
    printf('i-0%016x', hash(n)) AS line_item_resource_id,
    if((n + hour) % 100 = 0, 0.5, 1)::DOUBLE AS line_item_usage_amount, 'USD' AS line_item_currency_code,
    0.768::DOUBLE AS line_item_unblended_cost, 0.5::DOUBLE AS savings_plan_savings_plan_effective_cost,
    '$0.768 per On Demand Linux m5.4xlarge Instance Hour' AS line_item_line_item_description,
    'm5.4xlarge' AS product_instance_type,
    MAP {{'user_name': 'worker-' || n, 'user_team': 'platform', 'user_cluster_id': md5((n % 500)::VARCHAR)}}{tags}
        AS resource_tags
FROM (SELECT range % {instances} AS n, range // {instances} * {parts} + {part} AS hour FROM range({rows}))
"""


def write_month(folder, suffix, instances):
    text = suffix != "parquet"
    times = [f"make_timestamp(({MONTH.start} + (hour + {n}) * {HOUR}) * 1000000)" for n in (0, 1)]
    start, end = (f"strftime({each}, '%Y-%m-%dT%H:%M:%S.000Z')" if text else each for each in times)
    sizes = {"instances": instances, "parts": PARTS, "rows": instances * HOURS // PARTS}
    for part in range(PARTS):
        rows = ROWS.format(start=start, end=end, tags="::JSON" if text else "", part=part, **sizes)
        duckdb.execute(f"COPY ({rows}) TO '{folder}/part-{part}.{suffix}'")


def read(folder):
    began, cpu = time.perf_counter(), time.process_time()
    bill = read_cloud_bill(folder, MONTH, tag="cluster-id", hourly=True)
    seconds, cpu = time.perf_counter() - began, time.process_time() - cpu
    peak = megabytes(SimpleNamespace(popen=SimpleNamespace(pid=os.getpid())))
    return seconds, cpu, peak, sum(run.used for instance in bill.instances for run in instance.runs)


def main(instances=14_000):
    print(f"{instances:,} instances, {instances * HOURS:,} rows")
    for suffix in ("csv.gz", "parquet"):
        with tempfile.TemporaryDirectory() as folder:
            write_month(folder, suffix, instances)
            # A fresh process, so that the peak is the reader's.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                seconds, cpu, peak, used = pool.submit(read, Path(folder)).result()
        halves = sum((n + hour) % 100 == 0 for n in range(instances) for hour in range(HOURS))
        assert used == instances * HOURS * HOUR - halves * HOUR // 2
        show(f"Reading {suffix}", f"{seconds:.1f} s", f"{cpu:.1f} s of CPU; the limit is 60 s")
        show("  peak RSS", f"{peak:.0f} MB", "the limit is 1,000 MB")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
