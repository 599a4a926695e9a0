#!/usr/bin/env python3
"""Times a period against the size of the history before it, and prints Markdown tables."""

import argparse
import json
import shutil
import statistics
import subprocess
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

import duckdb
import race

JOB = """\
name: history
period: {{ every: {every}, timezone: UTC }}
output: out
sources:
  invoices: {{ path: "invoices/{partition}/", snapshot: {snapshot} }}
  bank: {{ path: "bank/{partition}/", snapshot: {snapshot} }}
checks:
  paid:
    match: {{ left: invoices, right: bank, key: [id]{carry_forward} }}
"""
MODES = ["default", "carry_forward", "snapshot"]
MATCHED_ROW_COUNT = 1000


def write_job(directory: Path, mode: str = "default", every: str = "day") -> str:
    job = directory / "job.yaml"
    job.write_text(
        JOB.format(
            every=every,
            partition="{date}/{hour}" if every == "hour" else "{date}",
            snapshot=json.dumps(mode == "snapshot"),
            carry_forward=", carry_forward: 30 days" if mode == "carry_forward" else "",
        )
    )
    return str(job)


def write_period(directory: Path, partition: str, unpaid_count: int = 0) -> None:
    """Writes matched rows whose keys are unique to `partition`, and `unpaid_count` invoices whose keys are not."""
    for source, extra_count in [("invoices", unpaid_count), ("bank", 0)]:
        path = directory / source / partition / "part.parquet"
        path.parent.mkdir(parents=True)
        duckdb.execute(f"""COPY (
            SELECT md5(if(i < 0, '{partition}', '') || i) AS id, (abs(i) % 99991 * 0.01)::DECIMAL(18, 2) AS amount
            FROM range({-MATCHED_ROW_COUNT}, {extra_count}) AS numbers(i)
        ) TO '{path}'""")


def time_period(args: argparse.Namespace, job: str, period: str, expected_open_count: int) -> race.Cost:
    """Returns the median time and the highest peak. Each run is deleted, so that all start from the same history."""
    costs = []
    for _ in range(args.runs):
        cost, output = race.timed([args.tieout, "run", job, "--period", period, "--memory", args.memory, "--json"])
        summary = json.loads(output)
        open_count = summary["checks"]["paid"]["open_items"]["closing"]["count"]
        if open_count != expected_open_count:
            raise race.Failure(f"{period} has {open_count} open items, expected {expected_open_count}")
        shutil.rmtree(Path(summary["path"]).parent)
        costs.append(cost)
    return race.Cost(statistics.median(cost.seconds for cost in costs), max(cost.mebibytes for cost in costs))


def time_open_items(args: argparse.Namespace, directory: Path, mode: str, item_count: int) -> race.Cost:
    job = write_job(directory, mode)
    write_period(directory, "2026-03-01", item_count)
    write_period(directory, "2026-03-02", item_count if mode == "snapshot" else 0)
    race.timed([args.tieout, "run", job, "--period", "2026-03-01"])
    return time_period(args, job, "2026-03-02", item_count)


def time_write_offs(args: argparse.Namespace, directory: Path, write_off_count: int) -> race.Cost:
    """Times the period after the one that applied the write-offs."""
    job = write_job(directory)
    for day in (1, 2, 3):
        write_period(directory, f"2026-03-0{day}", write_off_count if day == 1 else 0)
    race.timed([args.tieout, "run", job, "--period", "2026-03-01"])
    if write_off_count:
        query = [args.tieout, "sql", job, "SELECT break_id FROM diffs", "--format", "csv"]
        break_ids = subprocess.check_output(query, text=True).split()[1:]
        race.timed([args.tieout, "breaks", "write-off", job, *break_ids, "--reason", "small", "--by", "benchmark"], 0)
    race.timed([args.tieout, "run", job, "--period", "2026-03-02"], 0)
    return time_period(args, job, "2026-03-03", 0)


def time_hourly_history(args: argparse.Namespace, directory: Path, period_count: int) -> race.Cost:
    job = write_job(directory, every="hour")
    hours = [datetime.fromisoformat("2026-01-01") + timedelta(hours=index) for index in range(period_count + 1)]
    for hour in hours:
        write_period(directory, f"{hour:%Y-%m-%d/%H}")
    periods = [f"{hour:%Y-%m-%dT%H}" for hour in hours]
    race.timed([args.tieout, "backfill", job, "--from", periods[0], "--to", periods[-2]], 0)
    return time_period(args, job, periods[-1], 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tieout")
    parser.add_argument("--items", type=int, default=300_000, help="open items in the smaller history")
    parser.add_argument("--memory", default="256MiB")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:

        def create_directory() -> Path:
            return Path(tempfile.mkdtemp(dir=scratch))

        print(f"| Open items | {args.items:,} | {args.items * 10:,} | Ratio |\n|---|---|---|---|")
        for mode in MODES:
            small, large = (time_open_items(args, create_directory(), mode, args.items * scale) for scale in (1, 10))
            print(f"| {mode} | {small} | {large} | {large.seconds / small.seconds:.1f} |", flush=True)
        print("\n| History | Time and memory |\n|---|---|")
        for count in (0, 20_000):
            print(f"| {count:,} write-offs | {time_write_offs(args, create_directory(), count)} |", flush=True)
        for count in (84, 840):
            print(f"| {count} hourly periods | {time_hourly_history(args, create_directory(), count)} |", flush=True)


if __name__ == "__main__":
    main()
