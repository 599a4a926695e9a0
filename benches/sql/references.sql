SELECT order_no, 'violation' AS outcome
FROM 'items/*.parquet' ANTI JOIN 'orders/*.parquet' USING (order_no)
WHERE order_no IS NOT NULL
