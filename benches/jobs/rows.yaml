name: rows
sources:
  orders: { path: orders/ }
checks:
  main:
    rows: { source: orders, key: [order_no], assert: amount >= 0 AND refunded <= amount }
