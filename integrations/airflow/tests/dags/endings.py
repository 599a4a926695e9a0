"""One task for each way that a run can end. Every task may be retried once."""

import os
from datetime import timedelta

from airflow.sdk import DAG
from airflow.timetables.interval import CronDataIntervalTimetable
from tieout_airflow import TieoutOperator

WORK = os.environ["TIEOUT_TEST_WORK"]

with DAG(
    "endings",
    schedule=CronDataIntervalTimetable("0 0 * * *", timezone="UTC"),
    default_args={"retries": 1, "retry_delay": timedelta(0), "out": WORK + "/out/{{ task.task_id }}"},
):
    job = f"{WORK}/daily.yaml"
    TieoutOperator(task_id="passes", job=job)
    TieoutOperator(task_id="breaks", job=job, variables={"right": "other"})
    TieoutOperator(task_id="breaks_allowed", job=job, variables={"right": "other"}, fail_on_breaks=False)
    TieoutOperator(task_id="input_missing", job=job, period="2026-02-01")
    TieoutOperator(task_id="job_wrong", job=job, variables={"unknown": "1"})
    TieoutOperator(task_id="argument_wrong", job=job, arguments=["--memory", "lots"])
    TieoutOperator(task_id="no_program", job=job, executable="no-such-tieout")
    TieoutOperator(task_id="times_out", job=f"{WORK}/endless.yaml", execution_timeout=timedelta(seconds=2), retries=0)
