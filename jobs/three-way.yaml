# yaml-language-server: $schema=../docs/job.schema.json
# tieout run jobs/three-way.yaml --period 2026-03-01
name: three-way
description: Every order is paid, and every payment is booked.
period: { every: day, timezone: UTC }

sources:
  orders:
    # A change feed: an order has a row for each change, and cancelled orders are deleted. `latest` applies
    # within one period, so this job assumes that an order does not change after the day on which it is placed.
    path: ../fixtures/examples/three-way/order-changes-{date}.jsonl
    columns:
      order_no: order_no
      amount: { from: total, currency: EUR }
      position: { from: lsn, type: integer }
      op: op
    latest: { per: [order_no], by: [position], deleted: op = 'd' }
  # Both checks read this source, so they cannot disagree about what a payment is.
  payments:
    path: ../fixtures/examples/three-way/payments-{date}.parquet
    columns:
      order_no: order_no
      amount: { from: cents, unit: minor, currency: EUR }
  ledger:
    path: ../fixtures/examples/three-way/ledger-{date}.csv
    columns:
      order_no: Reference
      # Revenue is a credit, which this ledger writes as a negative amount.
      amount: { from: Amount, unit: -1, currency: EUR }

checks:
  # With `carry_forward`, a payment or a ledger entry of a later day clears the open item of its order.
  orders-paid:
    match: { left: orders, right: payments, key: [order_no], compare: [amount], carry_forward: 3 days }
  payments-booked:
    match: { left: payments, right: ledger, key: [order_no], carry_forward: 5 days }
