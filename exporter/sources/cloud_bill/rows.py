"""Which rows are instance-hours, and what their cells mean. One pass over a file fills the table `rows`."""

from exporter.sources.cloud_bill.columns import ADD_RESOURCE_IDS, select_cells
from exporter.sources.cloud_bill.files import ExportTable

SCHEMA = r"""
CREATE TABLE rows (
    file INTEGER, start BIGINT, stop BIGINT, currency VARCHAR, has_tag BOOLEAN,
    -- The rest is NULL but for the month's instance-hours.
    instance VARCHAR, instance_type VARCHAR, hours DECIMAL(18, 10), cost DECIMAL(18, 10), tag VARCHAR,
    has_comma BOOLEAN, has_point BOOLEAN
);
CREATE MACRO cell(c) AS CASE WHEN c::VARCHAR NOT IN ('', 'NULL', 'null') THEN
    CASE WHEN c::VARCHAR LIKE ' %' OR c::VARCHAR LIKE '% ' THEN nullif(trim(c::VARCHAR), '') ELSE c::VARCHAR END END;
-- Only with the year first, since 01/11/26 has three readings.
CREATE MACRO moment(t) AS CASE WHEN regexp_matches(t, '^2\d\d\d[-/]') THEN
    epoch_ms(try_cast(t AS TIMESTAMPTZ)) // 1000 END;
CREATE MACRO refuse(what, value, fix) AS
    error(concat(what, ' ', coalesce('"' || value || '"', 'nothing'), '. ', fix));
"""

_AS_DELIVERED = "Use the file as AWS delivered it, not as a spreadsheet saved it"
_TYPE = r"[a-z][a-z0-9-]*\.(?:nano|micro|small|medium|\d*x?large|metal(?:-\d+xl)?)\b"
_KINDS = "(discounted|savingsplancovered)?usage|[a-z]*(negation|fee|discount|refund|credit|tax|purchase|adjustment)"

_INSERT = r"""
INSERT INTO rows
WITH cells AS ({cells}),
named AS (
    SELECT * REPLACE (
        lower(kind) AS kind,
        coalesce(usage_type, CASE WHEN contains(meter, ':') THEN meter END) AS usage_type,
        CASE WHEN resource LIKE 'arn:%:instance/i-%' THEN split_part(resource, '/', 2) ELSE resource END AS resource
    ), moment(start) AS since, moment(stop) AS until, list_filter(tags, lambda t: t <> '') AS tag_values
    FROM cells
), sorted AS (
    SELECT *,
        coalesce(kind IN ('usage', 'discountedusage', 'savingsplancoveredusage'), false)
            AND coalesce(regexp_matches(provider, '(?i)^(aws|amazon)'), true)
            AND lower(commitment) IS DISTINCT FROM 'unused' AS is_usage,
        -- EMR and the Marketplace charge for the same hours again.
        since >= $start AND since < $end
            AND coalesce(regexp_matches(service, '(?i)^Amazon ?EC2$|Elastic Compute Cloud'), true) AS is_ec2,
        -- Without a type or an instance, these usage types are a host's or a region's fee.
        CASE WHEN usage_type IS NOT NULL THEN regexp_matches(usage_type, '(?i)(Box|Spot|Dedicated)Usage:')
            OR resource LIKE 'i-%' AND regexp_matches(usage_type, '(?i)(Box|Spot|Dedicated|Host)Usage(:|$)')
        WHEN lower(unit) NOT IN ('hours', 'hour', 'hrs') THEN false
        WHEN unit IS NOT NULL THEN coalesce(resource LIKE 'i-%', regexp_matches(description, '{type}'))
            AND NOT regexp_matches(description, '(?i)[MG]bps|EBS.optimi|Reservation .* Instance Hour')
        END AS is_hours,
        CASE kind WHEN 'discountedusage' THEN reserved_cost WHEN 'savingsplancoveredusage' THEN plan_cost
            ELSE cost END AS price
    FROM named
), parsed AS (
    SELECT *, coalesce(is_usage AND is_ec2 AND is_hours, false) AS counts,
        CASE WHEN amount IS NULL AND lower(charge_class) = 'correction' THEN 0 ELSE {amount} END AS hours,
        {price} AS money
    FROM sorted
)
SELECT
    CASE WHEN since IS NULL AND (is_usage OR start IS NOT NULL)
            THEN refuse('a row needs a start like 2026-11-01T00:00:00Z, and has', start, '{as_delivered}')
        WHEN until IS NULL AND is_usage
            THEN refuse('a row needs an end like 2026-11-01T01:00:00Z, and has', stop, '{as_delivered}')
        WHEN resource LIKE 'i-%' AND is_usage AND is_ec2 AND is_hours IS NULL
            THEN refuse('a row does not say what it charges for', resource, '{as_delivered}')
        WHEN NOT is_usage AND is_ec2 AND is_hours AND NOT regexp_full_match(coalesce(kind, ''), '{kinds}')
            THEN refuse('instance-hours need a known line item type, and have', kind, '{as_delivered}')
        WHEN NOT counts THEN $file
        WHEN resource IS NULL THEN error('its instance-hours have no resource IDs. {add_resource_ids}')
        WHEN resource NOT LIKE 'i-%' THEN refuse('instance-hours have the resource ID', resource, '{as_delivered}')
        WHEN until <= since OR until > $end THEN refuse(
            'a row must end after its start and within its month, and has', start || ' to ' || stop, '{as_delivered}')
        WHEN hours IS NULL THEN refuse('a row needs hours like 0.5, and has', amount, '{as_delivered}')
        WHEN money IS NULL AND price IS NOT NULL
            THEN refuse('a row needs a cost like 1234.5, and has', price, '{as_delivered}')
        WHEN len(tag_values) > 1 AND list_min(tag_values) <> list_max(tag_values) THEN refuse(
            'several tags match the key, with different values, on', resource, 'Keep one as a cost allocation tag')
        ELSE $file END,
    CASE WHEN is_usage THEN since END, until, upper(currency), len(tags) > 0,
    CASE WHEN counts THEN resource END,
    CASE WHEN counts THEN coalesce(instance_type, nullif(split_part(usage_type, ':', 2), ''),
        regexp_extract(description, '{type}'), '') END,
    CASE WHEN counts THEN hours END,
    -- An instance on a Dedicated Host is not free: its cost is in the host's rows.
    CASE WHEN counts AND NOT (money = 0 AND coalesce(usage_type, description, '') LIKE '%Host%') THEN money END,
    CASE WHEN counts THEN tag_values[1] END,
    CASE WHEN counts THEN contains(concat(amount, price), ',') END,
    CASE WHEN counts THEN contains(concat(amount, price), '.') END
FROM parsed
"""


def insert_rows(table: ExportTable, tag: str | None) -> str:
    """SQL that inserts one file's rows. Its parameters are the `file` number, and the month's `start` and `end`."""
    text = "replace({}, ',', '.')" if table.decimal_commas else "{}"
    number = f"try_cast({text} AS DECIMAL(18, 10))"
    return _INSERT.format(
        cells=select_cells(table, tag),
        amount=number.format("amount"),
        price=number.format("price"),
        type=_TYPE,
        kinds=_KINDS,
        as_delivered=_AS_DELIVERED,
        add_resource_ids=ADD_RESOURCE_IDS,
    )
