"""The workloads of the integrity checks. Each planted fault makes exactly one break."""

from planting import Maker


def unique(make: Maker) -> dict[str, int]:
    """Orders, some of them twice."""
    make.plant(["repeated"])
    make.export(
        "orders",
        """SELECT text_key('OR', i) AS order_no, money(i, 'amount') AS amount
        FROM (FROM base UNION ALL FROM base WHERE fault = 'repeated')""",
    )
    return {"violation": make.planted("repeated")}


def rows(make: Maker) -> dict[str, int]:
    """Orders whose amount must be at least zero and cover their refunds."""
    faults = ["negative", "blank", "over_refunded"]
    make.plant(faults)
    make.export(
        "orders",
        """SELECT text_key('OR', i) AS order_no,
        CASE fault WHEN 'negative' THEN -paid WHEN 'blank' THEN NULL ELSE paid END AS amount,
        (CASE WHEN fault = 'over_refunded' THEN paid + 1 WHEN i % 10 = 0 THEN paid ELSE 0 END)::DECIMAL(18,2)
            AS refunded
        FROM (SELECT *, money(i, 'amount') AS paid FROM base)""",
    )
    return {"violation": make.planted(*faults)}


def references(make: Maker) -> dict[str, int]:
    """Items and their orders: five rows to one."""
    parents = make.rows // 5
    make.plant(["orphan"])
    make.export(
        "orders",
        f"""SELECT text_key('OR', i) AS order_no, money(i, 'total') AS total
        FROM range({parents}) AS t(i)""",
    )
    make.export(
        "items",
        f"""SELECT i AS item_id, money(i, 'price') AS price,
        text_key('OR', CASE fault WHEN 'orphan' THEN {parents} + i ELSE draw(i, 'order', {parents}) END) AS order_no
        FROM base""",
    )
    return {"violation": make.planted("orphan")}


def states(make: Maker) -> dict[str, int]:
    """An order's status against its shipment's. Each source has half of the rows."""
    faults = ["cancelled", "no_order", "no_shipment"]
    make.plant(faults, weight=2)
    make.export(
        "orders",
        """SELECT text_key('OR', i) AS order_no,
        CASE fault WHEN 'cancelled' THEN 'cancelled' ELSE ['paid', 'shipped', 'completed'][1 + i % 3] END AS status
        FROM base WHERE fault <> 'no_order'""",
    )
    make.export(
        "shipments",
        """SELECT text_key('OR', i) AS order_no,
        ['packing', 'in_transit', 'delivered'][1 + i % 3] AS status FROM base WHERE fault <> 'no_shipment'""",
    )
    return {"violation": make.planted(*faults)}


def transitions(make: Maker) -> dict[str, int]:
    """Order histories of three to five steps."""
    faults = ["never_new", "never_paid"]
    make.plant(faults, weight=4)
    make.export(
        "history",
        """SELECT text_key('OR', i) AS order_no,
        moment(draw(i, 'time', 80000000) + step * 60000) AS changed_at,
        ['new', 'paid', 'packed', 'shipped', 'delivered'][1 + step] AS status
        FROM base, range(5) AS t(step)
        WHERE step < 3 + i % 3 AND step <> CASE fault WHEN 'never_new' THEN 0 WHEN 'never_paid' THEN 1 ELSE -1 END""",
    )
    return {"violation": make.planted(*faults)}


def sequence(make: Maker) -> dict[str, int]:
    """Accounts with eight to twelve numbered events."""
    faults = ["no_first", "gap"]
    make.plant(faults, weight=10)
    make.export(
        "events",
        """SELECT text_key('AC', i) AS account, version, money(i * 16 + version, 'amount') AS amount
        FROM base, range(1, 13) AS t(version)
        WHERE version <= 8 + i % 5 AND version <> CASE fault WHEN 'no_first' THEN 1 WHEN 'gap' THEN 4 ELSE 0 END""",
    )
    return {"violation": make.planted(*faults)}


def balanced(make: Maker) -> dict[str, int]:
    """Transfers of a debit and a credit, half of them with a fee."""
    faults = ["cent", "no_credit"]
    make.plant(faults, weight=2.5)
    make.export(
        "entries",
        """SELECT text_key('TR', i) AS transfer,
        ['CNY', 'USD', 'EUR'][1 + draw(i, 'currency', 3)] AS currency,
        [-sent, sent - fee + CASE fault WHEN 'cent' THEN 0.01 ELSE 0 END, fee][leg]::DECIMAL(18,2) AS amount
        FROM (SELECT *, money(i, 'amount') AS sent, i % 2 * 0.30 AS fee FROM base), range(1, 4) AS t(leg)
        WHERE leg <= 2 + i % 2 AND NOT (fault = 'no_credit' AND leg = 2)""",
    )
    return {"violation": make.planted(*faults)}


def append_only(make: Maker) -> dict[str, int]:
    """A log on two days, 5% longer on the second."""
    faults = ["changed", "removed"]
    make.plant(faults)
    event = """text_key('EV', i) AS event_id, ['credit', 'debit', 'fee'][1 + draw(i, 'type', 3)] AS kind,
        moment(i) AS occurred_at"""
    make.export("yesterday", f"SELECT {event}, money(i, 'amount') AS amount FROM base")
    make.export(
        "today",
        f"""SELECT {event}, (money(i, 'amount') + (fault = 'changed')::INT)::DECIMAL(18,2) AS amount
        FROM (FROM base UNION ALL SELECT {make.rows} + range, 'none' FROM range({make.rows // 20}))
        WHERE fault <> 'removed'""",
    )
    return {"violation": make.planted(*faults)}


def sql(make: Maker) -> dict[str, int]:
    """Bills against the sum of their five lines."""
    faults = ["cent", "no_lines"]
    make.plant(faults, weight=5)
    make.db.execute("""CREATE TEMP TABLE line AS SELECT *, money(i * 5 + n, 'amount') AS amount
        FROM base, range(5) AS t(n)""")
    make.export("lines", "SELECT text_key('BI', i) AS bill_no, amount FROM line WHERE fault <> 'no_lines'")
    make.export(
        "bills",
        """SELECT text_key('BI', i) AS bill_no,
        (sum(amount) + CASE fault WHEN 'cent' THEN 0.01 ELSE 0 END)::DECIMAL(18,2) AS total
        FROM line GROUP BY i, fault""",
    )
    return {"violation": make.planted(*faults)}


def replay(make: Maker) -> dict[str, int]:
    """Ten events an account, 1% of them redelivered, against a snapshot. The eighth sets the last status."""
    make.plant(["balance", "status", "lost"], weight=10)
    make.db.execute("""CREATE TEMP TABLE event AS
        SELECT *, i * 10 + n AS id, (money(i * 10 + n, 'change') - 2500)::DECIMAL(18,2) AS balance
        FROM base, range(10) AS t(n)""")
    last_status = "['active', 'dormant', 'closed'][1 + i % 3]"
    make.export(
        "opening",
        """SELECT text_key('AC', i) AS account, money(i, 'opening') AS balance, 'open' AS status
        FROM base""",
    )
    make.export(
        "events",
        f"""SELECT text_key('EV', id) AS event_id, text_key('AC', i) AS account,
        moment(draw(i, 'time', 80000000) + n * 60000) AS occurred_at, balance,
        CASE n WHEN 2 THEN 'frozen' WHEN 7 THEN {last_status} END AS status
        FROM (FROM event UNION ALL FROM event WHERE draw(id, 'again', 100) = 0)""",
    )
    make.export(
        "snapshot",
        f"""SELECT text_key('AC', i) AS account,
        (money(i, 'opening') + sum(balance) + (fault = 'balance')::INT)::DECIMAL(18,2) AS balance,
        CASE fault WHEN 'status' THEN 'frozen' ELSE {last_status} END AS status
        FROM event WHERE fault <> 'lost' GROUP BY i, fault""",
    )
    n = make.planted
    return {"matched": n("none"), "mismatch": n("balance", "status"), "only_left": n("lost")}
