name: transitions
sources:
  history: { path: history/ }
checks:
  main:
    transitions:
      source: history
      key: [order_no]
      order_by: [changed_at]
      field: status
      allowed: mappings/steps.csv
