name: balanced
sources:
  entries:
    path: entries/
    columns:
      transfer: transfer
      amount: { from: amount, currency: { from: currency } }
checks:
  main:
    balanced: { source: entries, key: [transfer], field: amount }
