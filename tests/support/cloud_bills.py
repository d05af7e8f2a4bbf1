"""Made-up cost exports: `write_export(path, [hours("i-1", "m5.large", start, 100)], format="cur2")`."""

import csv
import gzip
import json
import tempfile
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

from exporter.model.spans import HOUR

FORMATS = "cur", "cur2", "focus"
TAG = "cluster-id"

_CUR_NAMES = {
    "line_item_line_item_type": "lineItem/LineItemType",
    "line_item_usage_start_date": "lineItem/UsageStartDate",
    "line_item_usage_end_date": "lineItem/UsageEndDate",
    "line_item_product_code": "lineItem/ProductCode",
    "line_item_usage_type": "lineItem/UsageType",
    "line_item_resource_id": "lineItem/ResourceId",
    "line_item_usage_amount": "lineItem/UsageAmount",
    "line_item_currency_code": "lineItem/CurrencyCode",
    "line_item_unblended_cost": "lineItem/UnblendedCost",
    "product_instance_type": "product/instanceType",
    "reservation_effective_cost": "reservation/EffectiveCost",
    "savings_plan_savings_plan_effective_cost": "savingsPlan/SavingsPlanEffectiveCost",
    "resource_tags_user_cluster_id": f"resourceTags/user:{TAG}",
}
_COVERED = "DiscountedUsage", "SavingsPlanCoveredUsage"


def hours(
    instance_id,
    instance_type,
    start,
    count,
    *,
    tag="",
    cost="0.1",
    step=HOUR,
    usage="BoxUsage",
    kind="Usage",
    service="AmazonEC2",
    currency="USD",
):
    """The rows of an instance that runs for `count` hours from `start`. `cost` is an hour's, or None.

    Rows begin at multiples of `step`, so the first and the last may be partly used.
    """
    end = start + round(count * HOUR)
    same = {"id": instance_id, "type": instance_type, "tag": tag, "kind": kind, "service": service}
    same |= {"currency": currency, "usage": f"EUW2-{usage}:{instance_type}".rstrip(":")}
    rows = []
    for at in range(start - start % step, end, step):
        amount = Decimal(min(at + step, end) - max(at, start)) / HOUR
        price = "" if cost is None else f"{amount * Decimal(cost):.10f}"
        rows.append(
            same | {"start": _time(at), "end": _time(at + step), "amount": f"{amount:.9f}", "cost": price}
        )
    return rows


def write_export(path, usages, *, format="cur2", without=()):
    """Write CSV, gzip or Parquet, by the suffix. `without` names columns to leave out."""
    parquet = path.suffix == ".parquet"
    rows = [row for usage in usages for row in usage]
    lines = [_focus(row) if format == "focus" else _cur(row, format, parquet) for row in rows]
    names = [name for name in lines[0] if name not in without]
    path.parent.mkdir(parents=True, exist_ok=True)
    (_write_parquet if parquet else _write_csv)(path, names, lines)
    return path


def _time(moment):
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _cur(row, format, parquet):
    kind, cost = row["kind"], row["cost"]
    # A reserved hour is listed as free, and one under a savings plan at the on-demand price.
    unblended = {"DiscountedUsage": "0", "SavingsPlanCoveredUsage": "99"}.get(kind, cost)
    cells = [row[key] for key in ("kind", "start", "end", "service", "usage", "id", "amount", "currency")]
    cells += [unblended, row["type"], *(cost if kind == each else "" for each in _COVERED), row["tag"]]
    line = dict(
        zip(_CUR_NAMES.values() if format == "cur" and not parquet else _CUR_NAMES, cells, strict=True)
    )
    if format == "cur2":
        del line["resource_tags_user_cluster_id"]
        line["resource_tags"] = _tags("user_cluster_id", row)
    return line


def _focus(row):
    return {
        "BillingCurrency": row["currency"],
        "ChargeCategory": "Usage" if row["kind"] in ("Usage", *_COVERED) else "Credit",
        "ChargeDescription": f"$0.10 per On Demand Linux {row['type']} Instance Hour",
        "ChargePeriodEnd": row["end"],
        "ChargePeriodStart": row["start"],
        "ConsumedQuantity": row["amount"],
        "ConsumedUnit": "Hours",
        "EffectiveCost": row["cost"],
        "ProviderName": "AWS",
        "ResourceId": row["id"],
        "ServiceName": row["service"].replace("AmazonEC2", "Amazon Elastic Compute Cloud"),
        "Tags": _tags(f"user:{TAG}", row),
        "x_UsageType": row["usage"],
    }


def _tags(key, row):
    return json.dumps({key: row["tag"]} if row["tag"] else {})


def _write_csv(path, names, lines):
    with (gzip.open if path.suffix == ".gz" else open)(path, "wt", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, names, extrasaction="ignore", lineterminator="\n")
        writer.writeheader()
        writer.writerows(lines)


def _write_parquet(path, names, lines):
    import duckdb

    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as db:
        _write_csv(text := Path(folder, "rows.csv"), names, lines)
        columns = ", ".join(f"{name}{_cast(name.lower())} AS {name}" for name in names)
        table = db.read_csv(str(text), all_varchar=True, quotechar='"', escapechar='"')
        table.select(columns).write_parquet(str(typed := Path(folder, "rows.parquet")))
        path.write_bytes(typed.read_bytes())


def _cast(name):
    if name.endswith(("date", "start", "end")):
        return "::TIMESTAMP"
    if name.endswith(("cost", "amount", "quantity")):
        return "::DOUBLE"
    return "::JSON::MAP(VARCHAR, VARCHAR)" if name.endswith("tags") else ""
