# yaml-language-server: $schema=../docs/job.schema.json
# tieout run jobs/alerts-and-fixes.yaml --period 2026-03-01
# tieout fix jobs/alerts-and-fixes.yaml
name: alerts-and-fixes
description: Pages the on-call engineer for wrong amounts, and refunds payments that were taken twice.
owner: payments-ops
period: { every: day, timezone: Asia/Shanghai }

sources:
  orders:
    path: ../fixtures/examples/orders-vs-payments/orders/dt={date}/
    where: channel IS DISTINCT FROM 'test'
    columns:
      order_no: order_no
      amount: { from: paid_amount, currency: { from: currency } }
      status: { from: status, map: order_status }
      paid_at: { from: pay_time, timezone: Asia/Shanghai }
  payments:
    path: ../fixtures/examples/orders-vs-payments/payments/dt={date}/
    columns:
      order_no: out_trade_no
      amount: { from: total_fee, unit: minor, currency: { from: fee_type } }
      status: { from: trade_state, map: trade_state }
      paid_at: success_time
    # An export outage can drop the same hour from both sides, which produces no break.
    controls:
      no_gaps: { every: hour, by: paid_at }

mappings: { order_status: mappings/order_status.csv, trade_state: mappings/trade_state.csv }

checks:
  paid-orders:
    match: { left: orders, right: payments, key: [order_no], tolerance: { amount: 0.01, paid_at: 3s } }
    allow: { rate: 0.5%, amount: 2000 }
    # A break that `allow` did not cover fails every run once it has been open for longer than this.
    overdue_after: 3 days

# The most severe level comes first. The names in capitals are environment variables.
alerts:
  P0:
    when:
      - { difference_over: 0.01, rate_over: 1 in 10000 }
      - { outcome: only_right, amount_over: 10000 }
      - unfinished
    notify: { feishu: ONCALL_BOT_URL, secret: ONCALL_BOT_SECRET }
  P1:
    when: [{ difference_over: 0.01 }, { field: status }, failed, fix_failed]
    notify: { email: FINANCE_ADDRESSES }
  # With no channel, a level is only recorded in the summary.
  P2:
    when: { outcome: tolerated }

fixes:
  refund-duplicate:
    when: { check: paid-orders, outcome: duplicate }
    send_to: { webhook: REFUND_URL, secret: REFUND_SECRET }
    idempotent: true
    reversible: true
    cap: { count: 20, amount: 5000 }
