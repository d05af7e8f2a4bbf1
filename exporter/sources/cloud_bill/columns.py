"""Where each format keeps what, as SQL for the cells of one row."""

import re

from exporter.errors import InputError
from exporter.sources.cloud_bill.files import ExportTable

ADD_RESOURCE_IDS = 'Create the export with "Include resource IDs" (INCLUDE_RESOURCES) turned on'

# Names are compared without case and punctuation, which makes the legacy CUR's the same as CUR 2.0's.
_CUR = {
    "start": ["line_item_usage_start_date"],
    "stop": ["line_item_usage_end_date"],
    "kind": ["line_item_line_item_type"],
    "resource": ["line_item_resource_id"],
    "amount": ["line_item_usage_amount"],
    "usage_type": ["line_item_usage_type"],
    "service": ["line_item_product_code"],
    "instance_type": ["product_instance_type"],
    "currency": ["line_item_currency_code"],
    "cost": ["line_item_unblended_cost"],
    "reserved_cost": ["reservation_effective_cost"],
    "plan_cost": ["savings_plan_savings_plan_effective_cost"],
}
_FOCUS = {
    "start": ["ChargePeriodStart"],
    "stop": ["ChargePeriodEnd"],
    "kind": ["ChargeCategory"],
    "resource": ["ResourceId"],
    "amount": ["ConsumedQuantity"],
    "usage_type": ["x_UsageType"],
    "meter": ["SkuMeter"],
    "unit": ["ConsumedUnit"],
    "description": ["ChargeDescription"],
    "provider": ["ServiceProviderName", "ProviderName"],
    "service": ["x_ServiceCode", "ServiceName"],
    "commitment": ["CommitmentDiscountStatus"],
    "charge_class": ["ChargeClass"],
    "currency": ["BillingCurrency"],
    "cost": ["EffectiveCost"],
}
_PUNCTUATION = r"[ -/:-@\[-`{-~]"
_TAG_PREFIX = "(?i)^(resource_?tags[/_])?(user[:_])?"


def tag_pattern(tag: str) -> str:
    """A pattern, for Python and DuckDB, that matches each way in which an export spells the tag's key."""
    spellings = (re.sub(_PUNCTUATION, "", key) for key in (tag, re.sub(_TAG_PREFIX, "", tag)))
    either = "|".join(f"{_PUNCTUATION}*".join(letters) for letters in sorted(set(spellings)))
    return f"{_TAG_PREFIX}{_PUNCTUATION}*({either}){_PUNCTUATION}*$"


def select_cells(table: ExportTable, tag: str | None) -> str:
    """SQL that selects each cell as text or NULL, and as `tags` a list of the values whose key matches the tag."""
    plain = [_plain(name) for name in table.names]
    layout = _FOCUS if "chargeperiodstart" in plain else _CUR
    cells = {}
    for field, names in layout.items():
        if present := [name for name in names if _plain(name) in plain]:
            if plain.count(_plain(present[0])) > 1:
                raise InputError(f"it has the column {present[0]} twice")
            cells[field] = f"cell(c{plain.index(_plain(present[0]))})"
    needed = ["start", "stop", "kind", "amount", "resource"]
    needed += (
        ["usage_type"] if layout is _CUR or "usage_type" in cells else ["unit", "description", "service"]
    )
    for field in needed:
        if field not in cells:
            fix = ADD_RESOURCE_IDS if field == "resource" else "Select it among the export's columns"
            raise InputError(f"it has no column {layout[field][-1]}. {fix}")
    listed = ", ".join(f"{cells.get(field, 'NULL::VARCHAR')} AS {field}" for field in _CUR | _FOCUS)
    return f"SELECT {listed}, {_tags(table, tag)} AS tags FROM {table.source}"


def _tags(table: ExportTable, tag: str | None) -> str:
    lists = []
    for index, name in enumerate(table.names if tag is not None else ()):
        if _plain(name) in ("resourcetags", "tags"):
            from_json = f"""json_transform(cell(c{index}), '"MAP(VARCHAR, VARCHAR)"')"""
            pairs = f"c{index}" if index in table.maps else from_json
            matches = "regexp_matches(pair.key, getvariable('tag'))"
            lists.append(f"[pair.value FOR pair IN map_entries({pairs}) IF {matches}]")
        elif _plain(name).startswith("resourcetags") and re.match(tag_pattern(tag or ""), name.strip()):
            lists.append(f"[cell(c{index})]")
    return f"list_concat({', '.join(lists)})" if lists else "[]::VARCHAR[]"


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()
