# yaml-language-server: $schema=../docs/job.schema.json
# tieout run jobs/ledger-to-subledger.yaml --period 2026-03
name: ledger-to-subledger
description: On each day, the receivables account moves by the sum of the subledger's documents.
period: { every: month, timezone: UTC }

sources:
  ledger:
    path: ../fixtures/examples/ledger-to-subledger/journal-{year}-{month}.csv
    where: Account = '1200'
    columns:
      day: { from: Posted, format: "%m/%d/%Y" }
      amount: { sql: "coalesce(Debit, 0) - coalesce(Credit, 0)", currency: USD }
      journal: Journal
  subledger:
    path: ../fixtures/examples/ledger-to-subledger/receivables-{year}-{month}.parquet
    columns:
      day: posted_on
      amount: { currency: USD }
      document: document

checks:
  receivables:
    match:
      left: ledger
      right: subledger
      key: [day]
      # Both sides have many rows a day. The rows of a day that differs are written to members/.
      group: both
      ignore: [journal, document]
    # A day that differs stays open until its month is corrected and rerun, or the item is written off. It is overdue at
    # the second month end; the default of 30 days would depend on the length of the month.
    overdue_after: 45 days
