"""The part of `summary.json` that XCom receives by default.

XCom is stored in Airflow's database and shown in its UI, outside the access controls of the output directory.
"""

from collections.abc import Mapping
from typing import Any, TypeAlias

# Maps each allowed key to the allowlist of its value, or to None for a scalar. A list is filtered element by element.
Allowlist: TypeAlias = Mapping[str, "Allowlist | None"]

# Matches every key of an object whose keys are names of checks, sources, fields or outcomes.
ANY_KEY = "*"


def allow_keys(*scalar_keys: str, **nested_keys: Allowlist) -> Allowlist:
    return {**dict.fromkeys(scalar_keys), **nested_keys}


SCALARS_BY_NAME = allow_keys(ANY_KEY)
SIDES = allow_keys("left", "right")
ITEM_COUNT = allow_keys("count")
ROW_COUNTS = allow_keys("rows_read", "rows_excluded", "rows_superseded")
OWNERSHIP = ("description", "owner", "review_by")

CHECK_ALLOWLIST = allow_keys(
    *("kind", "status", "breaks", "assertion", "allowance", "is_within_allowance"),
    *OWNERSHIP,
    outcomes=SCALARS_BY_NAME,
    explained=SCALARS_BY_NAME,
    written_off=SCALARS_BY_NAME,
    attributed={ANY_KEY: ITEM_COUNT},
    blank_amounts={ANY_KEY: SIDES},
    differing_fields=SCALARS_BY_NAME,
    passes=SCALARS_BY_NAME,
    open_items=allow_keys(
        *("cleared_by_late_rows", "overdue", "overdue_explained"),
        opening=ITEM_COUNT,
        new=ITEM_COUNT,
        cleared=ITEM_COUNT,
        written_off=ITEM_COUNT,
        allowed=ITEM_COUNT,
        closing=ITEM_COUNT,
        from_earlier_periods=ITEM_COUNT,
        ageing=allow_keys("from_days", "to_days", "count"),
    ),
    basis=allow_keys("key", "compared", sources=SIDES, rows={ANY_KEY: ROW_COUNTS}, tolerances=SCALARS_BY_NAME),
)

HEALTH_ALLOWLIST = allow_keys(
    *("break_rate", "run_time_ms", "deadline_ms", "delay_ms", "due_ms", "periods_never_ran"),
    flags=allow_keys("kind", "subject"),
    usual_rows=SCALARS_BY_NAME,
    checks={ANY_KEY: allow_keys("break_rate", "usual_break_rate")},
    fixes=allow_keys("attempted", "succeeded", "failed", "to_person", "waiting"),
)

# Identifiers, statuses, counts and text from the job. It has no amounts, because the sum of one row is a cell value,
# and no generated messages, because they can quote one.
SUMMARY_ALLOWLIST = allow_keys(
    *("format", "job", "period", "run", "path", "status", "started_at", "duration_ms"),
    *("manifest_sha256", "content_sha256"),
    *OWNERSHIP,
    vars=SCALARS_BY_NAME,
    previous=allow_keys("period", "run"),
    severity=allow_keys("level", triggers=allow_keys("level", "rule", "check", "count")),
    controls=allow_keys("source", "control", "status", "failed"),
    sources={ANY_KEY: allow_keys(*ROW_COUNTS, "files", "files_ignored")},
    checks={ANY_KEY: CHECK_ALLOWLIST},
    health=HEALTH_ALLOWLIST,
)


def redact_summary(summary: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the keys of `summary` that `SUMMARY_ALLOWLIST` names, so a key from a newer tieout is omitted."""
    return filter_object(summary, SUMMARY_ALLOWLIST)


def filter_object(fields: Mapping[str, Any], allowlist: Allowlist) -> dict[str, Any]:
    return {
        key: filter_value(value, allowlist.get(key, allowlist.get(ANY_KEY)))
        for key, value in fields.items()
        if key in allowlist or ANY_KEY in allowlist
    }


def filter_value(value: Any, allowlist: Allowlist | None) -> Any:
    if isinstance(value, list):
        return [filter_value(element, allowlist) for element in value]
    if isinstance(value, dict):
        return filter_object(value, allowlist or {})
    return value
