# yaml-language-server: $schema=../docs/job.schema.json
# tieout run jobs/bank-statement.yaml --period 2026-03
name: bank-statement
description: The cash book agrees with a German bank's CSV statement.
period: { every: month, timezone: Europe/Berlin }

mappings:
  sign: mappings/soll_haben.csv

sources:
  cash_book:
    path: ../fixtures/examples/bank-statement/cash-book-{year}-{month}.csv
    columns:
      invoice: Invoice
      amount: { from: Amount, currency: EUR }
      day: { from: Date, type: date }
  bank:
    # The lines above the header, the semicolons and amounts such as 1.234,50 need no setting.
    path: ../fixtures/examples/bank-statement/umsaetze-{year}-{month}.csv
    encoding: windows-1252
    where: Kundenreferenz IS NULL OR Kundenreferenz NOT IN ('Anfangssaldo', 'Endsaldo')
    columns:
      # The invoice number is somewhere in the payer's free text.
      invoice:
        sql: regexp_match("Vorgang/Verwendungszweck", 'RE-\d+')[1]
      # Amounts have no sign. The last column, which has no name, says S or H.
      amount: { from: Umsatz, currency: { from: Währung }, unit: { from: column_13, map: sign } }
      day: { from: Buchungstag, format: "%d.%m.%Y" }
    # The two balances are rows of the table. The movements must lead from one to the other, and the opening balance
    # must equal the previous month's closing balance.
    controls:
      balance:
        movement: amount
        opening: { row: Kundenreferenz = 'Anfangssaldo' }
        closing: { row: Kundenreferenz = 'Endsaldo' }

checks:
  cash:
    match:
      left: cash_book
      right: bank
      key: [invoice]
      tolerance: { day: 3 days }
      # A deposit in transit clears against the next statement. An item still open at the second month end is overdue.
      carry_forward: 45 days
      then:
        # For payers who left the number out.
        - { name: by-amount, key: [amount], within: { day: 3 days } }
