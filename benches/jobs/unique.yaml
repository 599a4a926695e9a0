name: unique
sources:
  orders: { path: orders/ }
checks:
  main:
    unique: { source: orders, key: [order_no] }
