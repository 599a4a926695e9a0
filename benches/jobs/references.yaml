name: references
sources:
  items: { path: items/ }
  orders: { path: orders/ }
checks:
  main:
    references: { child: items, key: [order_no], parent: orders, parent_key: [order_no] }
