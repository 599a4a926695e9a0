SELECT event_id, t.event_id IS NULL AS removed, 'violation' AS outcome
FROM 'yesterday/*.parquet' AS y LEFT JOIN 'today/*.parquet' AS t USING (event_id)
WHERE t.event_id IS NULL
    OR y.kind IS DISTINCT FROM t.kind
    OR y.amount IS DISTINCT FROM t.amount
    OR y.occurred_at IS DISTINCT FROM t.occurred_at
