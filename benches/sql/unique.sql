-- One row for each surplus row.
SELECT order_no, unnest(range(1, copies)) AS surplus, 'violation' AS outcome
FROM (SELECT order_no, count(*) AS copies FROM 'orders/*.parquet' GROUP BY order_no HAVING copies > 1)
