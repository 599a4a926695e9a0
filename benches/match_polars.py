"""The `match` workloads in Polars, by the same plan as in SQL."""

from pathlib import Path

import match_sql
import polars as pl


def sides(workload: str, data: str, options: dict[str, str] | None) -> tuple[pl.LazyFrame, pl.LazyFrame]:
    left, right = (
        pl.scan_parquet(f"{data}/{side}/*.parquet", storage_options=options, credential_provider=None)
        for side in ("left", "right")
    )
    if workload == "migration":
        return left, right
    if workload == "payouts":
        return (
            left.group_by("payout_id").agg(amount=(pl.col("gross") - pl.col("fee")).sum()),
            right.select(payout_id="reference", amount=pl.col("credit").to_physical().cast(pl.Int64)),
        )
    if workload == "csv":
        types = {"merchant_id": pl.Int32, "paid_amount": pl.Decimal(18, 2), "pay_time": pl.Datetime("us")}
        left = pl.scan_csv(
            f"{data}/left/orders.csv", schema_overrides=types, storage_options=options, credential_provider=None
        )
    minor = pl.col("paid_amount").to_physical().cast(pl.Int64)
    statuses = {"PAID": 1, "SHIPPED": 1, "REFUNDED": 3, "CANCELLED": 4}
    return (
        left.select(
            "order_no",
            "merchant_id",
            "currency",
            amount=pl.when(pl.col("currency") == "JPY").then(minor // 100).otherwise(minor),
            status=pl.col("status").replace_strict(statuses, return_dtype=pl.Int8),
            paid_at=pl.col("pay_time").to_physical() - 28_800_000_000,
        ),
        right.select(
            order_no="out_trade_no",
            merchant_id="mch_id",
            currency="fee_type",
            amount="total_fee",
            status=pl.col("trade_state").replace_strict({10: 1, 30: 3, 40: 4, 90: 9}, return_dtype=pl.Int8),
            paid_at=pl.col("success_time").to_physical(),
        ),
    )


def run(workload: str, data: str, diffs: Path, options: dict[str, str] | None) -> dict[str, int]:
    left, right = sides(workload, data, options)
    job = match_sql.job(workload)

    def marked(frame: pl.LazyFrame, suffix: str) -> pl.LazyFrame:
        return frame.with_columns(n=1).rename({c: c + suffix for c in [*job.fields, "n"]})

    slack = {} if workload in ("migration", "payouts") else {"amount": 1, "paid_at": 3_000_000}
    differs = pl.any_horizontal(
        (pl.col(f"{c}_l") - pl.col(f"{c}_r")).abs() > slack[c]
        if c in slack
        else pl.col(f"{c}_l").ne_missing(pl.col(f"{c}_r"))
        for c in job.fields
    )
    outcome = (
        pl.when(pl.col("n_r").is_null())
        .then(pl.lit("only_left"))
        .when(pl.col("n_l").is_null())
        .then(pl.lit("only_right"))
        .when(differs)
        .then(pl.lit("mismatch"))
    )
    if slack:
        outcome = outcome.when(pl.col("amount_l") != pl.col("amount_r")).then(pl.lit("tolerated"))
    unmatched = (
        marked(left, "_l")
        .join(marked(right, "_r"), on=job.key, how="full", coalesce=True)
        .with_columns(outcome=outcome)
        .filter(pl.col("outcome").is_not_null())
    )
    repeated = [
        frame.group_by(job.key).len().filter(pl.col("len") > 1).with_columns(outcome=pl.lit("duplicate"))
        for frame in ([right] if workload == "payouts" else [left, right])
    ]
    pl.concat([unmatched, *repeated], how="diagonal").sink_parquet(diffs)
    return dict(pl.scan_parquet(diffs).group_by("outcome").len().collect().rows())
