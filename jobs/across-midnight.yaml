# yaml-language-server: $schema=../docs/job.schema.json
# tieout backfill jobs/across-midnight.yaml --from 2026-03-01 --to 2026-03-03
name: across-midnight
description: Every order is paid, if not on its own day then within a week.
period: { every: day, timezone: America/New_York }

sources:
  orders:
    path: ../fixtures/examples/across-midnight/orders/{date}.csv
    period_by: at
    columns:
      order_no: order_no
      amount: { currency: USD }
      at: { from: placed_at, timezone: America/New_York }
  payments:
    # These files are cut at midnight UTC, so a New York day lies in two of them.
    path: ../fixtures/examples/across-midnight/payments/{date}.csv
    period_by: at
    columns:
      order_no: order_no
      amount: { from: cents, unit: minor, currency: USD }
      at: { from: paid_at, format: epoch_s }

checks:
  paid-orders:
    match:
      left: orders
      right: payments
      key: [order_no]
      # The time places a row in its period; a payment may come any time after its order.
      ignore: [at]
      # An order at 23:59 that is paid at 00:01 is `timing` on both days.
      cutoff: 10m
      # Any other unpaid order is a break, and stays open until its payment comes.
      carry_forward: 7 days
    ageing: [1, 3, 7]
    allow: { breaks: 2 }
