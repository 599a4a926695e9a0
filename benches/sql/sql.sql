SELECT bill_no, total, billed, 'violation' AS outcome
FROM 'bills/*.parquet'
LEFT JOIN (SELECT bill_no, sum(amount) AS billed FROM 'lines/*.parquet' GROUP BY bill_no) USING (bill_no)
WHERE total <> coalesce(billed, 0)
