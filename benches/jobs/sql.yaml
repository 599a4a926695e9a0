name: sql
sources:
  bills: { path: bills/ }
  lines: { path: lines/ }
checks:
  main:
    sql:
      key: [bill_no]
      query: |
        SELECT bill_no, total, billed
        FROM bills LEFT JOIN (SELECT bill_no, sum(amount) AS billed FROM lines GROUP BY bill_no) AS sums USING (bill_no)
        WHERE total <> coalesce(billed, 0)
