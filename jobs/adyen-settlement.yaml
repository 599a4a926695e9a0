# yaml-language-server: $schema=../docs/job.schema.json
# tieout run jobs/adyen-settlement.yaml --var batch=42
name: adyen-settlement
description: Each line of an Adyen settlement details report is in the books, fees included.
# Adyen settles by batch, so this job has a variable in place of a period.
vars: { batch: 42 }

mappings:
  type: mappings/adyen_type.csv
  zone: mappings/adyen_zone.csv

# A batch can have no payments or no fees, so each source has `allow_empty`.
sources:
  books:
    path: ../fixtures/examples/adyen-settlement/books_{var.batch}.parquet
    allow_empty: true
    columns:
      reference: reference
      type: type
      # Major units, as in the report. For the API's minor units, see adyen-payments.yaml.
      gross: { from: amount, currency: { from: currency } }
      created: created_at
  adyen:
    path: &report ../fixtures/examples/adyen-settlement/settlement_detail_report_batch_{var.batch}.csv
    # `allow_empty` also accepts a missing file, so the report is its own marker.
    ready: settlement_detail_report_batch_{var.batch}.csv
    allow_empty: true
    # Naming what to leave out means that a new type of row shows up as `invalid`.
    # The first line is the types of the check `fees`. The second moves the merchant's own funds: only the control
    # counts those.
    where: >
      Type NOT IN ('Fee', 'InvoiceDeduction', 'PaymentCost', 'MiscCosts', 'ManualCorrected',
      'MerchantPayout', 'Balancetransfer', 'DepositCorrection', 'ReserveAdjustment')
    columns:
      reference: Merchant Reference
      type: { from: Type, map: type }
      gross:
        sql: coalesce("Gross Credit (GC)", 0) - coalesce("Gross Debit (GC)", 0)
        currency: { from: Gross Currency }
      # Times are in the account's zone, and each row has its abbreviation. Check yours in the table: CST is ambiguous.
      created: { from: Creation Date, timezone: { from: TimeZone, map: zone } }
      net:
        sql: >
          (coalesce("Net Credit (NC)", 0) - coalesce("Net Debit (NC)", 0))
          * CASE WHEN Type IN ('MerchantPayout', 'Balancetransfer') THEN -1 ELSE 1 END
        currency: { from: Net Currency }
    # The payout and the balance transfers equal the net of all the other rows, fees included. A batch with no payout
    # transfers its balance, positive or negative, to the next batch.
    controls:
      totals:
        net: { row: "Type IN ('MerchantPayout', 'Balancetransfer')" }

  booked_fees:
    path: ../fixtures/examples/adyen-settlement/booked_fees_{var.batch}.csv
    allow_empty: true
    columns:
      batch: Batch
      currency: Currency
      fees: { from: Amount, currency: { from: Currency } }
  adyen_fees:
    path: *report
    allow_empty: true
    where: Type IN ('Fee', 'InvoiceDeduction', 'PaymentCost', 'MiscCosts', 'ManualCorrected')
    columns:
      batch: Batch Number
      currency: Net Currency
      fees:
        sql: coalesce("Net Debit (NC)", 0) - coalesce("Net Credit (NC)", 0)
        currency: { from: Net Currency }

checks:
  payments:
    match:
      left: books
      right: adyen
      # A refund has the reference of its payment.
      key: [reference, type]
      ignore: [net]
      tolerance: { created: 1m }
  # Most fees and corrections have no reference, so their sum for the batch is compared.
  fees:
    match: { left: booked_fees, right: adyen_fees, key: [batch, currency], group: right }
