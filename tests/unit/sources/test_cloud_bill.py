import csv
import io
import os
import re
import shutil
import sys
from decimal import Decimal
from pathlib import Path

import pytest

from exporter.errors import InputError
from exporter.model.cloud_bill import CloudBill, CloudInstance, CloudRun
from exporter.model.period import Period
from exporter.model.spans import DAY, HOUR, Span
from exporter.sources.cloud_bill import instances, read_cloud_bill
from tests.support.cloud_bills import FORMATS, TAG, hours, write_export

MONTH = Period(2026, 11)
T0 = MONTH.start
M5 = "m5.4xlarge"
USAGE = [hours("i-1", M5, T0 + HOUR // 2, 3.75, tag="acme", cost="0.768"), hours("i-2", "c5.large", T0, 1)]
BILL = CloudBill(
    [
        CloudInstance(
            "i-1",
            "acme",
            [
                CloudRun(T0, T0 + HOUR, M5, 1800, HOUR),
                CloudRun(T0 + HOUR, T0 + 4 * HOUR, M5, 3 * HOUR, HOUR),
                CloudRun(T0 + 4 * HOUR, T0 + 5 * HOUR, M5, 900, HOUR),
            ],
            Decimal("2.88"),
        ),
        CloudInstance("i-2", "", [CloudRun(T0, T0 + HOUR, "c5.large", HOUR, HOUR)], Decimal("0.1")),
    ],
    "USD",
    Span(T0, T0 + 5 * HOUR),
)

each_format = pytest.mark.parametrize("format", FORMATS)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "bill.csv"


def read(path, **options):
    return read_cloud_bill(path, MONTH, **options)


def refusal(path, **options):
    with pytest.raises(InputError) as caught:
        read(path, **options)
    assert "\n" not in str(caught.value)
    return str(caught.value).replace(str(path), "PATH")


def used(bill):
    return {each.instance_id: sum(run.used for run in each.runs) / HOUR for each in bill.instances}


def edit(path, change):
    changed = change(path.read_text())
    path.write_bytes(changed if isinstance(changed, bytes) else changed.encode())
    return path


def resaved(text, cell=str, **dialect):
    out = io.StringIO()
    csv.writer(out, **dialect).writerows(map(cell, row) for row in csv.reader(text.splitlines()))
    return out.getvalue()


def numbers(change):
    return lambda cell: change(cell) if re.fullmatch(r"\d+\.\d+", cell) else cell


def times(template):
    return lambda text: re.sub(r"(\d{4})-(\d\d)-(\d\d)T(\d\d):00:00Z", template, text)


@each_format
@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "parquet"])
def test_every_format_gives_the_same_bill(tmp_path, format, suffix):
    path = write_export(tmp_path / f"bill.{suffix}", USAGE, format=format)
    assert read(path, tag=TAG, hourly=True) == BILL


def test_the_sample_of_focus(file):
    if crds := os.environ.get("HYPERSHIFT_CRDS"):
        bill = read_cloud_bill(
            Path(crds).parent / "samples" / "focus_sample.csv", Period(2024, 9), hourly=True
        )
    else:
        usage = [hours(f"i-{n}", "g5.4xlarge", T0, 0.74389 if n == 0 else 0.92) for n in range(26)]
        bill = read(write_export(file, usage, format="focus", without=["x_UsageType"]))
    types = [run.instance_type for each in bill.instances for run in each.runs]
    assert len(bill.instances) == 26
    assert sum(used(bill).values()) == pytest.approx(23.74389, abs=1e-5)
    assert all(types)
    assert types.count("g5.4xlarge") >= 8


@each_format
def test_only_instance_hours_count(file, format):
    usage = [
        *(hours(f"i-{name}", M5, T0, 1, usage=f"{name}Usage") for name in ("Spot", "Dedicated", "HostBox")),
        hours("i-reserved", M5, T0, 1, kind="DiscountedUsage", cost="0.4"),
        hours("i-plan", M5, T0, 1, kind="SavingsPlanCoveredUsage", cost="0.5"),
        hours("i-plan", M5, T0, 1, kind="SavingsPlanNegation", cost="-99"),
        *(
            hours("i-plan", M5, T0, 1, usage=name)
            for name in ("EBSOptimized", "CPUCredits", "DataTransfer-Out")
        ),
        hours("i-plan", M5, T0, 1, service="ElasticMapReduce"),
        hours("cr-1", M5, T0, 1, usage="UnusedBox"),
        hours("h-1", "m5", T0, 1, usage="HostUsage"),
        hours("", "", T0, 1, usage="DedicatedUsage"),
        hours("", M5, T0, 9, usage="HeavyUsage", kind="RIFee"),
        hours("vol-1", "", T0, 2, usage="EBS:VolumeUsage"),
    ]
    bill = read(write_export(file, usage, format=format))
    costs = {"Dedicated": "0.1", "HostBox": "0.1", "Spot": "0.1", "plan": "0.5", "reserved": "0.4"}
    assert used(bill) == {f"i-{name}": 1 for name in costs}
    assert [each.cost for each in bill.instances] == list(map(Decimal, costs.values()))
    assert bill.covers == Span(T0, T0 + 2 * HOUR)


def test_focus_without_usage_types_goes_by_the_description(file):
    file.write_text(
        "ProviderName,ServiceName,ChargeCategory,ChargePeriodStart,ChargePeriodEnd,ConsumedQuantity,"
        "ResourceId,ConsumedUnit,CommitmentDiscountStatus,ChargeDescription\n"
        + "".join(
            f"{provider},Amazon Elastic Compute Cloud,Usage,2026-11-01 00:00:00,2026-11-01 0{end}:00:00,1,{rest}\n"
            for provider, end, rest in [
                ("AWS", 1, "i-1,Hours,NULL,m7i-flex.large Linux/UNIX Spot Instance-hour in EU (London)"),
                ("AWS", 1, "i-1,Hours,NULL,$0.00 for 175 Mbps per m7i-flex.large instance-hour"),
                ("AWS", 1, "i-1,GB,NULL,$0.01 per GB"),
                ("AWS", 1, "arn:aws:ec2:eu-west-2:1:instance/i-2,Hours,Used,Reserved instance applied"),
                ("AWS", 9, "NULL,Hours,Unused,Unused commitment for m5.large"),
                ("AWS", 1, "nat-1,Hours,NULL,$0.05 per NAT Gateway Hour"),
                ("Oracle", 9, "i-3,Hours,NULL,Instance Hour"),
            ]
        )
    )
    first, second = ([CloudRun(T0, T0 + HOUR, name, HOUR, HOUR)] for name in ("m7i-flex.large", ""))
    expected = [CloudInstance("i-1", "", first, None), CloudInstance("i-2", "", second, None)]
    assert read(file) == CloudBill(expected, None, Span(T0, T0 + HOUR))


def test_runs_end_at_a_stop_a_new_type_and_the_month(file, monkeypatch):
    monkeypatch.setattr(instances, "_ROWS_AT_ONCE", 3)
    usage = [
        hours("i-1", "c5.large", T0 + 9 * HOUR // 2, 1.5, tag="aaa"),
        hours("i-1", M5, T0 + 3 * HOUR, 1.5, tag="first"),
        hours("i-1", M5, T0 - 2 * HOUR, 4),
        hours("i-2", M5, MONTH.end - HOUR, 2),
    ]
    one, two = read(write_export(file, usage), tag=TAG).instances
    assert [((run.start - T0) / HOUR, run.instance_type, run.used / HOUR) for run in one.runs] == [
        (0, M5, 2),
        (3, M5, 1),
        (4, "c5.large", 0.5),
        (4, M5, 0.5),
        (5, "c5.large", 1),
    ]
    assert one.tag == "first"
    assert two.runs == [CloudRun(MONTH.end - HOUR, MONTH.end, M5, HOUR, HOUR)]


def test_the_parts_of_an_hour_add_up_across_files(tmp_path):
    third = hours("i-1", M5, T0, 1 / 3, kind="DiscountedUsage", cost="3")
    write_export(tmp_path / "1.csv", [third, third, hours("i-1", M5, T0 + HOUR, 1, cost="1")])
    write_export(tmp_path / "2.csv", [third, hours("i-2", M5, T0, 0.25)])
    run = CloudRun(T0, T0 + 2 * HOUR, M5, 2 * HOUR, HOUR)
    assert read(tmp_path).instances[0] == CloudInstance("i-1", "", [run], Decimal(4))


def test_an_unknown_cost_is_not_zero(file):
    usage = [
        hours("i-1", M5, T0, 1),
        hours("i-1", M5, T0 + HOUR, 1, kind="DiscountedUsage", cost=None),
        hours("i-2", M5, T0, 1, usage="HostBoxUsage", cost="0"),
        hours("i-3", M5, T0, 1, cost="0"),
    ]
    assert [each.cost for each in read(write_export(file, usage)).instances] == [None, None, 0]


def test_an_export_by_day(file):
    write_export(file, [hours("i-1", M5, T0, 50, step=DAY)])
    assert read(file).instances[0].runs == [
        CloudRun(T0, T0 + 2 * DAY, M5, 2 * DAY, DAY),
        CloudRun(T0 + 2 * DAY, T0 + 3 * DAY, M5, 2 * HOUR, DAY),
    ]
    assert '"Hourly"' in refusal(file, hourly=True)


@each_format
def test_tag_keys(file, format):
    write_export(file, USAGE, format=format)
    assert read(file, tag="user:Cluster.ID") == read(file, tag="ClusterId") == BILL
    for other in ("cluster", "it's (.*"):
        assert "cost allocation tag" in refusal(file, tag=other)


def test_two_keys_that_match_must_agree(file):
    edit(write_export(file, USAGE), lambda text: text.replace('acme""', 'acme"", ""user_clusterid"": ""b""'))
    assert "several tags match" in refusal(file, tag=TAG)


@each_format
def test_resource_ids_are_needed(file, format):
    columns = "lineItem/ResourceId", "line_item_resource_id", "ResourceId"
    assert "Include resource IDs" in refusal(write_export(file, USAGE, format=format, without=columns))
    write_export(file, [hours("", M5, T0, 1)], format=format, without=["x_UsageType"])
    assert "Include resource IDs" in refusal(file)


def test_other_months_and_currencies(file):
    assert "only in 2026-09, 2026-10" in refusal(write_export(file, [hours("i-1", M5, T0 - 32 * DAY, 48)]))
    assert "EUR and USD" in refusal(write_export(file, [*USAGE, hours("i-3", M5, T0, 1, currency="EUR")]))


def test_a_folder_with_strays_and_odd_names(tmp_path):
    folder = tmp_path / "it's [a] \\ {b}*"
    write_export(folder / "c0=1" / "?.csv.gz", USAGE[:1], format="cur")
    write_export(folder / "c0=1" / "[2].snappy.parquet", USAGE[1:])
    for name in ("Manifest.json", "notes.csv", "create-table.sql"):
        (folder / name).write_text("a,b\n")
    (folder / "._bill.csv").write_bytes(b"\0\xff")
    assert read(folder, tag=TAG) == BILL


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (hours("i-1", M5, T0, 5), hours("i-1", M5, T0, 9)),
        (hours("i-1", M5, T0, 0.25), hours("i-1", M5, T0, 0.25) + hours("i-2", M5, T0, 1)),
        (hours("i-1", M5, T0, 3), hours("i-1", M5, T0, 3, step=DAY)),
        (hours("i-1", M5, T0, 1), hours("i-1", "c5.large", T0, 1)),
    ],
    ids=["versions", "little used", "hourly and daily", "two types"],
)
def test_nothing_counts_twice(tmp_path, first, second):
    write_export(tmp_path / "a.csv", [first])
    write_export(tmp_path / "b.parquet", [second], format="focus")
    assert re.search(r"a\.csv.* twice", refusal(tmp_path))


@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "parquet"])
@pytest.mark.parametrize("keep", [0, 20, -40, -2])
def test_a_part_that_is_cut_short(tmp_path, suffix, keep):
    write_export(tmp_path / "a.csv", USAGE[1:], format="cur")
    part = write_export(tmp_path / f"b.{suffix}", USAGE[:1], format="cur")
    part.write_bytes(part.read_bytes()[:keep])
    assert re.match(rf"cannot read PATH/b\.{suffix}: .*cut short", refusal(tmp_path))


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + resaved(text, quoting=csv.QUOTE_ALL),
        lambda text: resaved(text, numbers(lambda cell: cell.replace(".", ",")), delimiter=";"),
        lambda text: resaved(text, numbers(lambda cell: f"{float(cell):.2E}"), delimiter="\t"),
        lambda text: text + "\n" + "," * 12 + "\n",
        times(r"\1/\2/\3 \4:00"),
        lambda text: text.replace("T01:00:00Z", "T03:00:00+02:00"),
    ],
    ids=["BOM, CRLF and quotes", "decimal commas", "exponents", "empty rows", "slashes", "offsets"],
)
def test_a_spreadsheets_copy_gives_the_same_bill(file, change):
    assert read(edit(write_export(file, USAGE), change), tag=TAG) == BILL


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (times(r"\3/\2/\1 \4:00"), '"01/11/2026 00:00"'),
        (times(r"\2/\3/26 \4:00"), '"11/01/26 00:00"'),
        (times(r"\1-\2-\3"), "must end after its start"),
        (lambda text: text.encode("utf-16"), "not UTF-8"),
        (lambda text: text.encode("utf-16-le"), "not UTF-8"),
        (lambda text: "November\n" + text, "first line"),
        (lambda text: text.partition("\n")[2], "first line"),
        (lambda text: text.replace("0.7680000000", '"1,768"'), '"1,768"'),
        (
            lambda text: resaved(text, delimiter=";").replace("0.7680000000", "1,768"),
            "commas and with points",
        ),
        (lambda text: text.replace("0.500000000", ""), "needs hours"),
        (lambda text: text.replace("0.500000000", "-0.5"), "less than no time"),
        (lambda text: text.replace("\nUsage,", "\nNutzung,", 1), "known line item type"),
        (lambda text: text.replace("EUW2-BoxUsage:c5.large", ""), "what it charges for"),
        (lambda text: text.replace("}\n", "}\r\n"), "line endings"),
        (lambda text: text.replace(",USD", "", 1), "Line: 2"),
        (lambda text: text.replace("{}", "a=b"), "not JSON"),
    ],
)
def test_a_doubtful_part_is_refused(tmp_path, file, change, cause):
    write_export(tmp_path / "sound.csv", [hours("i-3", M5, T0, 1)])
    edit(write_export(file, USAGE), change)
    assert cause in refusal(tmp_path, tag=TAG)


def test_what_is_no_export(tmp_path, file):
    assert "No such file" in refusal(file)
    file.write_text("a,b\n1,2\n")
    assert "found no cost export" in refusal(file)
    shutil.copy(write_export(file, USAGE), tmp_path / "more.xlsx")
    assert "is a workbook" in refusal(tmp_path)


def test_the_extra_is_named(file, monkeypatch):
    monkeypatch.setitem(sys.modules, "duckdb", None)
    assert "the extra `reconcile`" in refusal(file)
