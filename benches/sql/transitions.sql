WITH steps AS (
    SELECT order_no, changed_at, status, lag(status) OVER (PARTITION BY order_no ORDER BY changed_at) AS previous
    FROM 'history/*.parquet'
)
SELECT *, 'violation' AS outcome
FROM steps ANTI JOIN read_csv('mappings/steps.csv', header = true) AS allowed
    ON previous IS NOT DISTINCT FROM allowed."from" AND status = allowed."to"
WHERE previous IS DISTINCT FROM status
