# yaml-language-server: $schema=../docs/job.schema.json
# tieout run jobs/orders-vs-payments.yaml --period 2026-03-01
name: orders-vs-payments
description: Every paid order has one gateway payment of the same amount.
owner: payments-ops
period: { every: day, timezone: Asia/Shanghai }

mappings:
  # Each system has its own codes. This table is dated, so an old period is read with the codes of its time.
  order_status: mappings/order_status.csv
  trade_state: mappings/trade_state.csv

sources:
  orders:
    path: ../fixtures/examples/orders-vs-payments/orders/dt={date}/
    # Unlike `<>`, this keeps the orders that have no channel.
    where: channel IS DISTINCT FROM 'test'
    columns:
      order_no: order_no
      amount: { from: paid_amount, currency: { from: currency } }
      status: { from: status, map: order_status }
      # The shop stores wall-clock time, and the gateway stores instants.
      paid_at: { from: pay_time, timezone: Asia/Shanghai }
  payments:
    path: ../fixtures/examples/orders-vs-payments/payments/dt={date}/
    columns:
      order_no: out_trade_no
      # 1250 is CNY 12.50.
      amount: { from: total_fee, unit: minor, currency: { from: fee_type } }
      status: { from: trade_state, map: trade_state }
      paid_at: success_time

checks:
  paid-orders:
    match:
      left: orders
      right: payments
      key: [order_no]
      tolerance: { amount: 0.01, paid_at: 3s }
    # Breaks are always reported. Within both limits they do not fail the run, and the next period removes them
    # from the open items as `allowed`.
    allow: { rate: 0.5%, amount: 2000 }
