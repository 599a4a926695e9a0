# yaml-language-server: $schema=../docs/job.schema.json
# tieout run jobs/adyen-payments.yaml --period 2026-03-01
name: adyen-payments
description: Each payment request to Adyen's API is in the received payment details report with the same amount.
# The report's days are those of the account's time zone setting.
period: { every: day, timezone: Europe/Amsterdam }

sources:
  requests:
    path: ../fixtures/examples/adyen-payments/requests-{date}.parquet
    columns:
      reference: psp_reference
      # `unit: minor` follows ISO 4217, from which the API differs in four currencies: CLP and ISK have two decimals
      # instead of none, and CVE and IDR have none instead of two.
      amount:
        sql: value * CASE WHEN currency IN ('CLP', 'ISK') THEN 0.01 WHEN currency IN ('CVE', 'IDR') THEN 100 ELSE 1 END
        unit: minor
        currency: { from: currency }
  adyen:
    path: ../fixtures/examples/adyen-payments/received_payments_report_{date:%Y_%m_%d}.csv
    columns:
      reference: Psp Reference
      # Reports are in major units.
      amount: { from: Amount, currency: { from: Currency } }

checks:
  received:
    match:
      left: requests
      right: adyen
      key: [reference]
      # A request in the last seconds of a day can be in the next day's report.
      carry_forward: 1 day
