"""Ties out each day's orders against their payments, at 06:00 on the next morning."""

import os
from datetime import timedelta
from typing import Any

import pendulum
from airflow.sdk import DAG, task
from tieout_airflow import TieoutOperator

with DAG(
    "orders_vs_payments",
    schedule="0 6 * * *",
    start_date=pendulum.datetime(2026, 3, 1, tz="Asia/Shanghai"),
    # Each period takes over the open items of the one before, so they run one at a time.
    max_active_runs=1,
    # A run that is triggered by hand may name its period.
    params={"period": ""},
):
    reconcile = TieoutOperator(
        task_id="reconcile",
        job=os.environ.get("TIEOUT_JOBS", "/opt/tieout/jobs") + "/orders-vs-payments.yaml",
        out=os.environ.get("TIEOUT_OUT", "s3://lake/reconciliation"),
        period="{{ params.period }}",
        # First runs the earlier days that are missing or whose exports were restated.
        catch_up=True,
        # An export that is late gets two hours.
        retries=8,
        retry_delay=timedelta(minutes=15),
        execution_timeout=timedelta(hours=1),
    )

    @task
    def release_payouts(summary: Any) -> None:
        print(f"{summary['period']} ties out, with {summary['checks']['paid-orders']['breaks']} breaks allowed")

    release_payouts(reconcile.output)
