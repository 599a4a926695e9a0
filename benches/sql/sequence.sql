-- A group proves most accounts whole, by one bit for each version, so only the rest are sorted.
WITH doubtful AS (
    SELECT account FROM 'events/*.parquet' GROUP BY account
    HAVING max(version) <> count(*)
        OR bit_count(bit_or(CASE WHEN version BETWEEN 1 AND 62 THEN 1::BIGINT << version ELSE 0 END)) <> count(*)
)
SELECT account, version, lag(version, 1, 0) OVER (PARTITION BY account ORDER BY version) AS previous,
    'violation' AS outcome
FROM 'events/*.parquet' SEMI JOIN doubtful USING (account)
QUALIFY version <> previous + 1
