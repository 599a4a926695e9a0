"""A wrapper around `tieout run`, which implements periods, checks and alerts."""

import json
import logging
import os
import shlex
import shutil
import subprocess
import sysconfig
import tempfile
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from airflow.sdk import BaseOperator, Context
from airflow.utils.types import DagRunType

from .summary import redact_summary

try:
    from airflow.sdk.exceptions import AirflowException, AirflowFailException
except ImportError:
    # Airflow 3.1
    from airflow.exceptions import AirflowException, AirflowFailException  # type: ignore[attr-defined,no-redef]

EXIT_PASSED, EXIT_FAILED, EXIT_RETRYABLE = 0, 1, 3
LOG_LEVELS = {"info": logging.INFO, "warning": logging.WARNING, "error": logging.ERROR}
# tieout takes at most 10 seconds to remove a stopped run's files.
TERMINATION_TIMEOUT_SECONDS = 20

# Runs of these types send no alerts by default. Every other type does, including one that a later Airflow adds.
SILENT_RUN_TYPES = ["backfill", "asset_materialization"]
# Before Airflow 3.3, TriggerDagRunOperator creates `manual` runs, and a task's context has no `triggered_by`.
if hasattr(DagRunType, "OPERATOR_TRIGGERED"):
    SILENT_RUN_TYPES.append("manual")


class TieoutOperator(BaseOperator):
    """Runs one period of a job, and pushes `summary` and `report` to XCom even if the task then fails.

    Only exit 3, a missing input or a failure of storage, uses the task's `retries`.

    :param job: The job file's path on the worker.
    :param period: By default, the job's last period that was complete at the end of the data interval or, in a run
        that was triggered for another date, at the logical date.
    :param out: The output directory or URL, which overrides the job's `output`.
    :param variables: The values of the job's `{var.NAME}`.
    :param catch_up: Whether to first run the earlier periods that are restated, stale or missing. It is unrelated to
        the DAG's `catchup`.
    :param fail_on_breaks: Whether exit 1, a failed check or control, fails the task.
    :param alert: Whether to send the job's alerts. By default, backfills do not, nor do manual runs from Airflow 3.3.
    :param full_summary: Whether XCom receives all of `summary.json`, which contains cell values. By default it receives
        only identifiers, statuses and counts.
    :param arguments: More arguments for `tieout run`, such as `["--memory", "2GiB"]`.
    :param env: Added to the worker's environment.
    :param executable: A path, or a name on `PATH` or in the worker's Python environment.
    """

    template_fields: Sequence[str] = ("job", "period", "out", "variables", "arguments", "env")

    def __init__(
        self,
        *,
        job: str | os.PathLike[str],
        period: str | None = None,
        out: str | None = None,
        variables: Mapping[str, str] | None = None,
        catch_up: bool = False,
        fail_on_breaks: bool = True,
        alert: bool | None = None,
        full_summary: bool = False,
        arguments: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
        executable: str = "tieout",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.job = os.fspath(job) if isinstance(job, os.PathLike) else job
        self.period = period
        self.out = out
        self.variables = variables
        self.catch_up = catch_up
        self.fail_on_breaks = fail_on_breaks
        self.alert = alert
        self.full_summary = full_summary
        self.arguments = arguments
        self.env = env
        self.executable = executable
        self._process: subprocess.Popen[str] | None = None

    def execute(self, context: Context) -> dict[str, Any]:
        exit_code, stdout, failed_runs = self._run_command(self._build_command(context))
        if exit_code not in (EXIT_PASSED, EXIT_FAILED):
            exception_type = AirflowException if exit_code == EXIT_RETRYABLE else AirflowFailException
            status = f"was terminated by signal {-exit_code}" if exit_code < 0 else f"exited with {exit_code}"
            # tieout's error can quote a cell, and Airflow passes an exception's text to emails and callbacks.
            raise exception_type(f"tieout {status}; see the task log for the error")
        try:
            summary: dict[str, Any] = json.loads(stdout)
        except ValueError:
            raise AirflowFailException(f"{self.executable} exited with {exit_code}, but printed no summary") from None
        if not self.full_summary:
            summary = redact_summary(summary)

        report = get_report_location(summary)
        self.log.info("The report is at %s", report)
        if self.do_xcom_push:
            context["ti"].xcom_push(key="summary", value=summary)
            context["ti"].xcom_push(key="report", value=report)
        if exit_code == EXIT_FAILED and self.fail_on_breaks:
            raise AirflowFailException(describe_failure(summary, failed_runs))
        return summary

    def on_kill(self) -> None:
        if self._process is None:
            return
        self._process.terminate()
        try:
            self._process.wait(TERMINATION_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()

    def _build_command(self, context: Context) -> list[str]:
        program = shutil.which(self.executable) or shutil.which(self.executable, path=sysconfig.get_path("scripts"))
        if program is None:
            raise AirflowFailException(f"this worker has no `{self.executable}`; install it, or set `executable`")
        command = [program, "run", "--json", "--log-format=json"]
        command.append(f"--period={self.period}" if self.period else f"--as-of={get_as_of_time(context).isoformat()}")
        should_alert = context["dag_run"].run_type not in SILENT_RUN_TYPES if self.alert is None else self.alert
        command.append("--alert" if should_alert else "--no-alert")
        if self.catch_up:
            command.append("--catch-up")
        if self.out:
            command.append(f"--out={self.out}")
        command += [f"--var={name}={value}" for name, value in (self.variables or {}).items()]
        return [*command, *map(str, self.arguments), "--", self.job]

    def _run_command(self, command: list[str]) -> tuple[int, bytes, list[dict[str, Any]]]:
        """Returns the exit code, the standard output, and the log fields of each committed run that failed."""
        self.log.info("Running %s", shlex.join(command))
        env = {**os.environ, **{name: str(value) for name, value in (self.env or {}).items()}}
        failed_runs = []
        # A second pipe could fill its buffer and block the process while the log is being read.
        with (
            tempfile.TemporaryFile() as stdout_file,
            subprocess.Popen(
                command,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=stdout_file,
                stderr=subprocess.PIPE,
                encoding="utf-8",
                errors="replace",
            ) as process,
        ):
            self._process = process
            try:
                for level, message, fields in map(parse_log_line, process.stderr or ()):
                    if message == "run committed" and fields.get("status") == "fail":
                        failed_runs.append(fields)
                    if level == logging.INFO:
                        message += "".join(f" {name}={value}" for name, value in fields.items() if name != "time")
                    self.log.log(level, "%s", message)
                exit_code = process.wait()
            finally:
                # A timeout or an interrupt is raised as an exception, and must not leave the process running.
                self.on_kill()
                self._process = None
            stdout_file.seek(0)
            return exit_code, stdout_file.read(), failed_runs


def get_as_of_time(context: Context) -> datetime:
    """Returns the value of `--as-of`, which is the same for every try of a task."""
    dag_run = context["dag_run"]
    logical_date: datetime | None = dag_run.logical_date
    start: datetime | None = dag_run.data_interval_start
    end: datetime | None = dag_run.data_interval_end
    run_after: datetime = dag_run.run_after
    # `airflow dags trigger` and TriggerDagRunOperator infer the data interval from the trigger time, `run_after`,
    # regardless of the logical date. An interval that is that instant, or starts after the logical date, is ignored.
    if logical_date and (start is None or logical_date < start or start == end == run_after):
        return logical_date
    return end or run_after


def get_report_location(run: Mapping[str, Any]) -> str:
    return f"{run['path']}/report.html"


def describe_failure(summary: Mapping[str, Any], failed_runs: Sequence[Mapping[str, Any]]) -> str:
    """Describes exit 1. With `--catch-up`, `failed_runs` can include periods before that of `summary`."""
    runs = failed_runs or [summary]
    periods = ", ".join(run["period"] for run in runs)
    message = f"{summary['job']} failed for period{'s' if len(runs) > 1 else ''} {periods}"
    controls = sorted({control["control"] for control in summary.get("controls", ()) if control["status"] == "fail"})
    if controls:
        message += f" (failed controls in {summary['period']}: {', '.join(controls)})"
    return f"{message}; see {get_report_location(runs[-1])}"


def parse_log_line(line: str) -> tuple[int, str, dict[str, Any]]:
    """Returns the level, the message and the remaining fields."""
    try:
        fields = json.loads(line)
        return LOG_LEVELS[fields.pop("level")], fields.pop("message"), fields
    except (ValueError, KeyError, AttributeError, TypeError):
        # A usage error is printed as text, before the JSON log is initialized.
        return logging.WARNING, line.rstrip(), {}
