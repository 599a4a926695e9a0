# yaml-language-server: $schema=../docs/job.schema.json
# tieout run jobs/stripe-balance.yaml --period 2026-03
name: stripe-balance
description: Every charge and refund in Stripe's itemized balance report is in the books.
period: { every: month, timezone: UTC }

sources:
  books:
    path: ../fixtures/examples/stripe-balance/books-{year}-{month}.parquet
    columns:
      id: stripe_id
      category: kind
      # The books store the API's amount of each balance transaction. `unit: minor` follows ISO 4217, from which the API
      # differs in three currencies: ISK and UGX have two decimals instead of none, and MGA has none instead of two.
      gross:
        sql: amount * CASE upper(currency) WHEN 'ISK' THEN 0.01 WHEN 'UGX' THEN 0.01 WHEN 'MGA' THEN 100 ELSE 1 END
        unit: minor
        currency: { from: currency }
      created: created_at
  stripe:
    # The report `balance_change_from_activity.itemized`, with the columns `created_utc` and `source_id`.
    path: ../fixtures/examples/stripe-balance/balance_change_from_activity-{year}-{month}.csv
    # Stripe's own invoices have no charge behind them. They are counted as excluded.
    where: reporting_category <> 'fee'
    columns:
      id: source_id
      category: reporting_category
      # Reports are in major units, unlike the API, and spell currencies in lower case.
      gross: { currency: { from: currency } }
      fee: { currency: { from: currency } }
      created: { from: created_utc, timezone: UTC }

checks:
  activity:
    match:
      left: books
      right: stripe
      # One object can have several transactions, such as a `dispute` and its `dispute_reversal`.
      key: [id, category]
      # The books do not know the fee, but it helps to see it in the diff.
      ignore: [fee]
      tolerance: { created: 1m }
      # The two sides can date a transaction in different months. An item still open at the next month end is overdue.
      carry_forward: 10 days
