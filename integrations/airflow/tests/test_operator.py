"""The operator, with the real program and under real Airflow. `.ci/airflow` runs these."""

import importlib.metadata
import json
import logging
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import unittest
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

from airflow.sdk.api.datamodels._generated import DagRunType
from tieout_airflow import TieoutOperator
from tieout_airflow.operator import get_as_of_time
from tieout_airflow.summary import redact_summary

HERE = Path(__file__).resolve().parent
AIRFLOW_VERSION = tuple(map(int, importlib.metadata.version("apache-airflow").split(".")[:2]))
DAILY = """
name: daily
period: { every: day, timezone: UTC }
vars: { right: same }
sources: { a: { path: 'same-{date}.csv' }, b: { path: '{var.right}-{date}.csv' } }
checks: { main: { match: { left: a, right: b, key: [id] } } }
"""
ENDLESS = """
name: endless
sources: { t: { path: many.csv, columns: { id: { from: id, type: integer } } } }
checks:
  main: { sql: { query: 'SELECT a.id FROM t a, t b, t c WHERE a.id + b.id + c.id < 0', key: [id] } }
"""
LEDGER = """
name: ledger
period: { every: day, timezone: UTC }
sources:
  a:
    path: 'a-{date}.csv'
    columns: &columns { id: id, amount: { from: amount, currency: { from: currency } }, state: state }
  b: { path: 'b-{date}.csv', columns: *columns }
  statement:
    path: 'statement-{date}.csv'
    columns: { account: account, amount: { from: amount, currency: EUR }, balance: { from: balance, currency: EUR } }
    controls: { balance: { movement: amount, running: balance, per: [account] } }
checks:
  main: { match: { left: a, right: b, key: [id] } }
  accounts: { sql: { query: 'SELECT account, amount FROM statement', key: [account, amount] } }
alerts: { P0: { when: failed } }
"""


def create_context(run_type: Any = DagRunType.MANUAL, **dates: datetime | None) -> Any:
    """Returns a task context. By default, its DAG run was triggered on 2 March without a logical date."""
    defaults = dict.fromkeys(["logical_date", "data_interval_start", "data_interval_end"])
    run_after = datetime(2026, 3, 2, 9, 30, 0, 123456, tzinfo=UTC)
    dag_run = SimpleNamespace(run_type=run_type, **{**defaults, "run_after": run_after, **dates})
    return {"dag_run": dag_run, "ti": mock.Mock()}


def get_pushed_xcoms(context: Any) -> dict[str, Any]:
    return {call.kwargs["key"]: call.kwargs["value"] for call in context["ti"].xcom_push.call_args_list}


class WithJobs(unittest.TestCase):
    def setUp(self) -> None:
        self.work = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.log = self.enterContext(mock.patch.object(TieoutOperator, "log", mock.Mock(spec=logging.Logger)))
        files = {"daily.yaml": DAILY, "endless.yaml": ENDLESS}
        files |= {"same-2026-03-01.csv": "id\n1\n", "other-2026-03-01.csv": "id\n2\n"}
        files["many.csv"] = "id\n" + "".join(f"{row}\n" for row in range(20_000))
        for name, text in files.items():
            (self.work / name).write_text(text)

    def create_operator(self, job: str = "daily.yaml", **arguments: Any) -> TieoutOperator:
        return TieoutOperator(task_id="reconcile", job=self.work / job, out=str(self.work / "out"), **arguments)

    def execute_and_get_command(self, context: Any, **arguments: Any) -> list[str]:
        with mock.patch.object(subprocess, "Popen", wraps=subprocess.Popen) as popen:
            self.create_operator(**arguments).execute(context)
        return list(popen.call_args.args[0])

    def assert_no_process_is_left(self) -> None:
        processes = subprocess.check_output(["ps", "-eww", "-o", "args"], text=True)
        self.assertNotIn(str(self.work / "endless.yaml"), processes)


class UnderAirflow(WithJobs):
    def setUp(self) -> None:
        """Copies the empty database that `.ci/airflow` created."""
        super().setUp()
        shutil.copy(Path(os.environ["AIRFLOW_HOME"], "airflow.db"), self.work)

    def run_dags_command(self, dags_directory: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
        env = {
            **os.environ,
            "AIRFLOW__CORE__DAGS_FOLDER": str(dags_directory),
            "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{self.work}/airflow.db",
            "TIEOUT_JOBS": str(HERE.parents[2] / "jobs"),
            "TIEOUT_OUT": str(self.work / "out"),
            "TIEOUT_TEST_WORK": str(self.work),
        }
        command = [sys.executable, "-m", "airflow", "dags", *arguments]
        return subprocess.run(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    def query(self, sql: str) -> list[Any]:
        with closing(sqlite3.connect(self.work / "airflow.db")) as database:
            return database.execute(sql).fetchall()

    def xcom(self, key: str) -> dict[str, Any]:
        joined_tables = "xcom_v2 JOIN task_instance ON task_instance.id = task_instance_id"
        table = joined_tables if AIRFLOW_VERSION >= (3, 4) else "xcom"
        rows = self.query(f"SELECT task_id, value FROM {table} WHERE key = '{key}'")
        return {task: json.loads(value) for task, value in rows}

    def test_the_example_runs_the_day_before_its_interval_of_zero_length(self) -> None:
        done = self.run_dags_command(HERE.parent / "dags", "test", "orders_vs_payments", "2026-03-02T06:00:00+08:00")
        self.assertEqual(done.returncode, 0, done.stdout)
        self.assertEqual(self.query("SELECT data_interval_start = data_interval_end FROM dag_run"), [(1,)])
        self.assertIn("2026-03-01 ties out, with 5 breaks allowed", done.stdout)
        self.assertIn("check started job=orders-vs-payments period=2026-03-01 check=paid-orders", done.stdout)

    def test_each_ending_gives_its_state_tries_and_xcom(self) -> None:
        done = self.run_dags_command(HERE / "dags", "test", "endings", "2026-03-02")
        # From Airflow 3.4, the table has a row for each try. SQLite takes `state` from the row with the maximum.
        endings = self.query("SELECT task_id, state, max(try_number) FROM task_instance GROUP BY 1 ORDER BY 1")
        expected = [
            ("argument_wrong", "failed", 1),
            ("breaks", "failed", 1),
            ("breaks_allowed", "success", 1),
            ("input_missing", "failed", 2),
            ("job_wrong", "failed", 1),
            ("no_program", "failed", 1),
            ("passes", "success", 1),
            ("times_out", "failed", 1),
        ]
        self.assertEqual(endings, expected, done.stdout)
        for words in ["never uses `--var unknown`", "invalid value 'lots'", "has no `no-such-tieout`", "Timeout"]:
            self.assertIn(words, done.stdout)
        self.assert_no_process_is_left()

        summaries = self.xcom("summary")
        found = {task: (summary["period"], summary["status"]) for task, summary in summaries.items()}
        passed, failed = ("2026-03-01", "pass"), ("2026-03-01", "fail")
        self.assertEqual(found, {"passes": passed, "breaks": failed, "breaks_allowed": failed})
        for task, summary in summaries.items():
            report = Path(self.xcom("report")[task])
            self.assertTrue(report.is_file())
            self.assertEqual(redact_summary(json.loads(report.with_name("summary.json").read_text())), summary)
            self.assertNotIn("examples", summary["checks"]["main"])
        self.assertEqual(self.xcom("return_value"), {task: summaries[task] for task in ["passes", "breaks_allowed"]})

    def test_triggered_runs_use_their_logical_date_and_operator_triggered_runs_alert(self) -> None:
        for arguments in [
            ["reserialize"],
            ["test", "parent", "2026-03-02"],
            ["trigger", "child", "--run-id=from_cli", "--logical-date=2026-03-02T07:00:00+00:00"],
        ]:
            done = self.run_dags_command(HERE / "dags", *arguments)
            self.assertEqual(done.returncode, 0, done.stdout)

        # No scheduler runs here, so the operator is executed with the DAG runs that Airflow queued.
        columns = ["logical_date", "data_interval_start", "data_interval_end", "run_after"]
        manual_flag = "--no-alert" if AIRFLOW_VERSION >= (3, 3) else "--alert"
        for run_id, expected_flag in [("from_operator", "--alert"), ("from_cli", manual_flag)]:
            with self.subTest(run_id):
                query = f"SELECT run_type, {', '.join(columns)} FROM dag_run WHERE run_id = '{run_id}'"
                [(run_type, *values)] = self.query(query)
                dates = [datetime.fromisoformat(value).replace(tzinfo=UTC) for value in values]
                context = create_context(DagRunType(run_type), **dict(zip(columns, dates, strict=True)))
                self.assertIn(expected_flag, self.execute_and_get_command(context))
                self.assertEqual(get_pushed_xcoms(context)["summary"]["period"], "2026-03-01")


class WithoutAirflowDatabase(WithJobs):
    def write_daily_inputs(self, day: int, left_id: int, right_id: int) -> None:
        (self.work / f"same-2026-03-{day:02}.csv").write_text(f"id\n{left_id}\n")
        (self.work / f"other-2026-03-{day:02}.csv").write_text(f"id\n{right_id}\n")

    def run_daily_job(self, day: int, context: Any = None, **arguments: Any) -> dict[str, Any]:
        operator = self.create_operator(period=f"2026-03-{day:02}", variables={"right": "other"}, **arguments)
        return operator.execute(context or create_context())

    def write_ledger_job(self) -> None:
        """Every cell value of the inputs contains `SECRET`, `7391` or `CHF`."""
        (self.work / "ledger.yaml").write_text(LEDGER)
        for source, state in [("a", "SECRET_PAID"), ("b", "SECRET_OPEN")]:
            rows = [f"SECRET{index},7391.00,CHF,{state}" for index in range(20)]
            rows.append(f"SECRET_{source},7391.{ord(source)},CHF,{state}")
            (self.work / f"{source}-2026-03-01.csv").write_text("\n".join(["id,amount,currency,state", *rows, ""]))
        statement = "account,amount,balance\nSECRET_IBAN,7391.01,7391.02\nSECRET_IBAN,7391.03,7391.04\n"
        (self.work / "statement-2026-03-01.csv").write_text(statement)

    def test_the_package_has_the_version_of_tieout(self) -> None:
        expected = subprocess.check_output(["tieout", "--version"], text=True).split()[-1]
        self.assertEqual(importlib.metadata.version("tieout-airflow"), expected)

    def test_a_run_without_an_interval_takes_the_period_before_its_trigger(self) -> None:
        self.assertEqual(self.create_operator().execute(create_context())["period"], "2026-03-01")

    def test_as_of_time_is_the_interval_end_unless_the_interval_ignores_the_logical_date(self) -> None:
        columns = ["logical_date", "data_interval_start", "data_interval_end", "run_after"]
        for name, days, expected_day in [
            ("scheduled, zero-length interval", (2, 2, 2, 2), 2),
            ("scheduled, one-day interval", (1, 1, 2, 2), 2),
            ("interval inferred from the logical date", (3, 1, 2, 20), 2),
            ("explicit interval, current logical date", (20, 1, 2, 20), 2),
            ("explicit interval that contains the logical date", (2, 1, 3, 20), 3),
            ("past logical date, zero-length interval at the trigger time", (2, 20, 20, 20), 2),
            ("past logical date, latest one-day interval", (2, 19, 20, 20), 2),
            ("future logical date", (25, 20, 20, 20), 25),
            ("logical date without an interval", (2, None, None, 20), 2),
            ("no logical date", (None, None, None, 20), 20),
        ]:
            with self.subTest(name):
                dates = [datetime(2026, 3, day, tzinfo=UTC) if day else None for day in days]
                context = create_context(**dict(zip(columns, dates, strict=True)))
                self.assertEqual(get_as_of_time(context), datetime(2026, 3, expected_day, tzinfo=UTC))

    def test_alert_defaults_by_run_type(self) -> None:
        for run_type, alert, expected_flag in [
            (DagRunType.SCHEDULED, None, "--alert"),
            (DagRunType.SCHEDULED, False, "--no-alert"),
            (DagRunType.ASSET_TRIGGERED, None, "--alert"),
            ("operator_triggered", None, "--alert"),
            ("unknown_type", None, "--alert"),
            ("asset_materialization", None, "--no-alert"),
            (DagRunType.BACKFILL, None, "--no-alert"),
            (DagRunType.MANUAL, False, "--no-alert"),
            (DagRunType.MANUAL, True, "--alert"),
        ]:
            with self.subTest(run_type=run_type, alert=alert):
                self.assertIn(expected_flag, self.execute_and_get_command(create_context(run_type), alert=alert))

    def test_xcom_has_counts_and_no_cell_values(self) -> None:
        self.write_ledger_job()
        context = create_context()
        summary = self.create_operator("ledger.yaml", fail_on_breaks=False).execute(context)
        self.assertEqual(get_pushed_xcoms(context)["summary"], summary)

        # A bare 7391 could be part of a run id, a hash or a timestamp.
        cell_pattern = r"SECRET|7,?391\.\d\d\b|CHF"
        self.assertNotRegex(json.dumps(summary), cell_pattern)
        stored_summary = json.loads(Path(summary["path"], "summary.json").read_text())
        for key in ["examples", "causes", "bridge", "gross", "open_items", "cumulative"]:
            self.assertRegex(json.dumps(stored_summary["checks"]["main"][key]), cell_pattern, key)
        for key in ["failures", "closing_balances"]:
            self.assertRegex(json.dumps(stored_summary["controls"][0][key]), cell_pattern, key)

        check = summary["checks"]["main"]
        self.assertEqual((check["status"], check["breaks"]), ("fail", 22))
        self.assertEqual(check["outcomes"], stored_summary["checks"]["main"]["outcomes"])
        self.assertEqual(check["open_items"]["closing"], {"count": 22})
        self.assertEqual(summary["sources"]["a"]["rows_read"], 21)
        self.assertEqual(summary["severity"]["level"], "P0")
        expected_control = {"source": "statement", "control": "balance", "status": "fail", "failed": 1}
        self.assertEqual(summary["controls"], [expected_control])

    def test_full_summary_pushes_the_stored_summary(self) -> None:
        self.write_ledger_job()
        context = create_context()
        summary = self.create_operator("ledger.yaml", fail_on_breaks=False, full_summary=True).execute(context)
        self.assertEqual(summary, json.loads(Path(summary["path"], "summary.json").read_text()))
        self.assertEqual(get_pushed_xcoms(context)["summary"], summary)

    def test_unknown_summary_keys_are_omitted(self) -> None:
        summary = {"job": "a", "new": "cell", "checks": {"main": {"new": "cell", "breaks": {"new": "cell"}}}}
        self.assertEqual(redact_summary(summary), {"job": "a", "checks": {"main": {"breaks": {}}}})

    def test_an_error_that_quotes_a_cell_is_logged_but_not_raised(self) -> None:
        stub = self.work / "tieout-stub"
        stub.write_text("""#!/bin/sh\necho '{"level": "error", "message": "cannot parse SECRET"}' >&2\nexit 2\n""")
        stub.chmod(0o755)
        with self.assertRaisesRegex(Exception, "exited with 2") as raised:
            self.create_operator(executable=str(stub)).execute(create_context())
        self.assertNotIn("SECRET", str(raised.exception))
        self.log.log.assert_called_once_with(logging.ERROR, "%s", "cannot parse SECRET")

    def test_a_skipped_period_fails_the_task_until_catch_up_runs_it(self) -> None:
        for day in [1, 2, 3]:
            self.write_daily_inputs(day, day, day)
        self.run_daily_job(1)
        with self.assertRaisesRegex(Exception, r"period 2026-03-03 \(failed controls in 2026-03-03: history\)"):
            self.run_daily_job(3)
        summary = self.run_daily_job(3, catch_up=True)
        self.assertEqual((summary["status"], summary["previous"]["period"]), ("pass", "2026-03-02"))

    def test_a_restated_period_that_fails_in_catch_up_fails_the_task(self) -> None:
        for day in [1, 2]:
            self.write_daily_inputs(day, day, day)
        self.run_daily_job(1)
        self.write_daily_inputs(1, 1, 100)
        context = create_context()
        with self.assertRaisesRegex(Exception, r"for period 2026-03-01; see .*period=2026-03-01/.*report\.html"):
            self.run_daily_job(2, context, catch_up=True)
        summary = get_pushed_xcoms(context)["summary"]
        self.assertEqual((summary["period"], summary["status"]), ("2026-03-02", "pass"))

    def test_a_kill_stops_the_process_while_its_log_streams(self) -> None:
        operator = self.create_operator("endless.yaml")
        self.log.log.side_effect = lambda *_: operator.on_kill()
        with self.assertRaisesRegex(Exception, "exited with 3"):
            operator.execute(create_context())
        self.assertIn("stopped by SIGTERM", str(self.log.log.call_args_list))
        self.assert_no_process_is_left()
        self.assertFalse((self.work / "out").exists())
