name: small_files
mappings:
  order_status: mappings/order_status.csv
  trade_state: mappings/trade_state.csv
sources:
  orders:
    path: left/
    columns:
      order_no: order_no
      merchant: merchant_id
      amount: { from: paid_amount, currency: { from: currency } }
      status: { from: status, map: order_status }
      paid_at: { from: pay_time, timezone: Asia/Shanghai }
  payments:
    path: right/
    columns:
      order_no: out_trade_no
      merchant: mch_id
      amount: { from: total_fee, unit: minor, currency: { from: fee_type } }
      status: { from: trade_state, map: trade_state }
      paid_at: success_time
checks:
  main:
    match:
      left: orders
      right: payments
      key: [order_no]
      tolerance: { amount: 0.01, paid_at: 3s }
