# yaml-language-server: $schema=../docs/job.schema.json
# tieout run jobs/currencies.yaml --period 2026-03
name: currencies
description: Invoices in any currency are booked in dollars at the rate of their day.
period: { every: month, timezone: UTC }

mappings:
  # Dollars for one unit of each currency. It has no CHF, so an invoice in francs is `invalid`.
  rates: mappings/usd_rates.csv

sources:
  invoices:
    path: ../fixtures/examples/currencies/invoices-{year}-{month}.parquet
    columns:
      invoice: invoice
      day: issued_on
      amount:
        # 1250 is EUR 12.50 but JPY 1250.
        unit: minor
        currency: { from: currency }
        convert: { to: USD, rates: rates }
        as_of: day
        round: 2
  ledger:
    path: ../fixtures/examples/currencies/ledger-{year}-{month}.csv
    columns:
      invoice: Invoice
      day: Date
      amount: { from: USD, currency: USD }

checks:
  booked:
    match:
      left: invoices
      right: ledger
      key: [invoice]
      tolerance: { amount: 1 minor }
      # An invoice that is booked a month late clears its item. An item still open at the second month end is overdue.
      carry_forward: 45 days
