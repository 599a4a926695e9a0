# yaml-language-server: $schema=../docs/job.schema.json
# tieout run jobs/stripe-payouts.yaml --period 2026-04
name: stripe-payouts
description: The transactions of each Stripe payout add up to one credit at the bank.
period: { every: month, timezone: Europe/Berlin }

sources:
  stripe:
    # The report `payout_reconciliation.itemized`: a row for each transaction.
    path: ../fixtures/examples/stripe-payouts/payout_reconciliation-{year}-{month}.csv
    columns:
      payout: automatic_payout_id
      amount: { from: net, currency: { from: currency } }
      day: { from: automatic_payout_effective_at, type: date }
  bank:
    path: ../fixtures/examples/stripe-payouts/bank-{year}-{month}.csv
    where: Description LIKE 'STRIPE%'
    columns:
      payout:
        sql: regexp_match(Description, 'po_\w+')[1]
      amount: { from: Amount, currency: EUR }
      day: { from: Date, type: date }

checks:
  payouts:
    match:
      left: stripe
      right: bank
      key: [payout]
      group: left
      tolerance: { day: 2 business days }
      holidays: mappings/euro_holidays.csv
      # A payout sent at month end clears against the next month's credit. If that is missing too, it is overdue.
      carry_forward: 10 days
      then:
        # The bank drops some references. One payout here is sent before Easter and arrives after it.
        - { name: by-amount, key: [amount], within: { day: 2 business days } }
