name: states
sources:
  orders: { path: orders/ }
  shipments: { path: shipments/ }
checks:
  main:
    states:
      key: [order_no]
      fields: { order: orders.status, shipment: shipments.status }
      allowed: mappings/states.csv
