# yaml-language-server: $schema=../docs/job.schema.json
# tieout run jobs/order-states.yaml --period 2026-03-01
name: order-states
description: The order, payment and shipping services tell one story about each order.
owner: fulfilment
period: { every: day, timezone: UTC }

# Each day's files are full exports, so with `snapshot` a violation clears once the next export no longer has it.
sources:
  history:
    path: ../fixtures/examples/order-states/order-history-{date}.parquet
    snapshot: true
  # An order's state is the last row of its history.
  orders:
    path: ../fixtures/examples/order-states/order-history-{date}.parquet
    snapshot: true
    latest: { per: [order_no], by: [version] }
  payments:
    path: ../fixtures/examples/order-states/payments-{date}.parquet
    snapshot: true
  shipments:
    path: ../fixtures/examples/order-states/shipments-{date}.csv
    snapshot: true
    columns: { order_no: Order, status: { from: Status, case: lower } }

checks:
  legal-states:
    description: Nothing ships unpaid, and no cancelled order keeps its money.
    states:
      key: [order_no]
      fields: { order: orders.status, payment: payments.status, shipment: shipments.status }
      allowed: mappings/order_states.csv
      # The other services hear of a change within a quarter of an hour.
      grace: { field: orders.changed_at, span: 15m }
    overdue_after: 3 days
  legal-steps:
    transitions:
      source: history
      key: [order_no]
      order_by: [version]
      field: status
      allowed: mappings/order_steps.csv
  charged-once:
    owner: payments-ops
    unique: { source: payments, key: [order_no] }
