"""Runs seeded random queries over money with nulls through `tieout sql` and DuckDB, and fails on any disagreement.

usage: sql_differential.py TIEOUT [QUERY_COUNT] [SEED]
"""

import json
import random
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

import duckdb

# `a` and `c` have a fixed currency, and `b` has the same one in a column.
CURRENCIES = {"a": "EUR", "b": "{ from: code }", "c": "EUR"}
AMOUNTS = ["", "", "0.00", "0.00", "1.50", "1.50", "-1.50", "3.00", "10.25"]


def write_tables(directory, generator, database):
    sources = ""
    for table, currency in CURRENCIES.items():
        rows = [
            f"{generator.choice(['', *range(7)])},{generator.randrange(3)},{generator.choice(AMOUNTS)},EUR"
            for _ in range(14)
        ]
        path = directory / f"{table}.csv"
        path.write_text("\n".join(["id,kind,amount,code", *rows, ""]))
        columns = f"id: {{ type: integer }}, kind: {{ type: integer }}, amount: {{ currency: {currency} }}"
        sources += f"  {table}: {{ path: {path.name}, columns: {{ {columns} }} }}\n"
        types = "{'id': 'BIGINT', 'kind': 'BIGINT', 'amount': 'DECIMAL(18, 2)'}"
        database.sql(f"CREATE TABLE {table} AS SELECT id, kind, amount FROM read_csv('{path}', types = {types})")
    checks = "checks: { unique: { unique: { source: a, key: id } } }\n"
    (directory / "job.yaml").write_text(f"name: differential\nsources:\n{sources}{checks}")


class QueryGenerator:
    """Every relation has the columns `id`, `kind` and `amount`, so that any can be nested in another."""

    def __init__(self, generator):
        self.choose = generator.choice

    def create_amount(self, first, second):
        return self.choose(
            [
                first,
                f"coalesce({first}, 0)",
                f"coalesce({first}, {second})",
                f"{first} + {second}",
                f"coalesce({first}, 0) - coalesce({second}, 0)",
                f"nullif({first}, {second})",
                f"abs({first})",
                f"CASE WHEN {first} > {second} THEN {first} ELSE 0 END",
            ]
        )

    def create_join(self, left, right):
        kind = self.choose(["INNER", "LEFT", "RIGHT", "FULL"])
        amount = self.create_amount("y.amount", "x.amount")
        return self.choose(
            [
                f"SELECT id, x.kind, {amount} AS amount FROM {left} y {kind} JOIN {right} x USING (id)",
                f"SELECT x.id, kind, {amount} AS amount FROM {left} y {kind} JOIN {right} x USING (id, kind)",
                f"SELECT y.id, x.kind, {amount} AS amount FROM {left} y {kind} JOIN {right} x ON y.amount = x.amount",
                f"SELECT * FROM {left} y NATURAL {kind} JOIN {right} x",
                (
                    f"SELECT id, z.kind, {amount} AS amount FROM {left} y {kind} JOIN {right} x USING (id) "
                    f"{self.choose(['INNER', 'LEFT', 'FULL'])} JOIN c z USING (id)"
                ),
            ]
        )

    def create_query(self, depth):
        left, right = (
            f"({self.create_query(depth - 1)})" if depth and self.choose([True, False]) else self.choose("abc")
            for _ in range(2)
        )
        amount = self.create_amount("amount", "-amount")
        operation = f"{self.choose(['UNION', 'EXCEPT', 'INTERSECT'])} {self.choose(['', 'ALL'])}"
        function = self.choose(["sum", "min", "max"])
        other_side, window = f"SELECT 1, kind, amount FROM {right} x", "PARTITION BY kind ORDER BY id NULLS LAST"
        negation = self.choose(["", "NOT"])
        return self.choose(
            [
                self.create_join(left, right),
                self.create_join(left, right),
                f"SELECT 1 AS id, kind, {amount} AS amount FROM {left} y {operation} {other_side}",
                f"SELECT * FROM {left} y {operation} SELECT * FROM {right} x",
                f"SELECT id, count(DISTINCT amount) AS kind, {function}({amount}) AS amount FROM {left} y GROUP BY id",
                f"SELECT min(id) AS id, count(*) AS kind, amount FROM {left} y GROUP BY amount",
                f"SELECT DISTINCT 1 AS id, kind, {amount} AS amount FROM {left} y",
                f"SELECT id, kind, {function}({amount}) OVER ({window}) AS amount FROM {left} y",
                f"SELECT id, count(*) OVER (PARTITION BY {amount}) AS kind, amount FROM {left} y",
                # DataFusion rejects some correlated subqueries over a window, so this one reads a table.
                f"SELECT * FROM {left} y WHERE {negation} EXISTS (SELECT 1 FROM b x WHERE x.amount = y.amount)",
                f"SELECT * FROM {left} y WHERE id {negation} IN (SELECT kind FROM {right} x)",
                f"SELECT * FROM {left} y WHERE amount < (SELECT {function}(amount) FROM {right} x)",
            ]
        )


def count_rows(rows):
    return Counter(tuple(None if value is None else Decimal(value) for value in row) for row in rows)


def main():
    tieout, query_count, seed = (*sys.argv[1:], *["150", "1"][len(sys.argv) - 2 :])
    generator, database = random.Random(int(seed)), duckdb.connect()
    with tempfile.TemporaryDirectory() as directory:
        write_tables(Path(directory), generator, database)
        queries = [QueryGenerator(generator).create_query(depth=index % 3) for index in range(int(query_count))]

        def find_disagreement(query):
            expected = count_rows(database.cursor().sql(f"SELECT id, kind, amount FROM ({query})").fetchall())
            command = [tieout, "sql", f"{directory}/job.yaml", query, "--json"]
            process = subprocess.run(command, capture_output=True, text=True, check=False)
            if process.returncode:
                return f"{query}\n{process.stderr}"
            actual = count_rows((row["id"], row["kind"], row["amount"]) for row in json.loads(process.stdout))
            return None if actual == expected else f"{query}\nmissing {expected - actual}\nextra {actual - expected}"

        with ThreadPoolExecutor(2) as pool:
            disagreements = [text for text in pool.map(find_disagreement, queries) if text]
    if disagreements:
        sys.exit(
            "\n\n".join([*sorted(disagreements, key=len), f"{len(disagreements)} of {query_count} queries disagree"])
        )


if __name__ == "__main__":
    main()
