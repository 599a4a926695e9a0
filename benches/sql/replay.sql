-- This does less than tieout: it neither breaks ties by id nor looks for two different events under one id.
WITH changes AS (
    SELECT account, sum(balance) AS balance, arg_max(status, occurred_at) AS status
    FROM (SELECT DISTINCT * FROM 'events/*.parquet')
    GROUP BY account
), rebuilt AS (
    SELECT account, coalesce(o.balance, 0) + coalesce(c.balance, 0) AS balance, coalesce(c.status, o.status) AS status
    FROM 'opening/*.parquet' AS o FULL JOIN changes AS c USING (account)
)
SELECT account, r.balance AS rebuilt_balance, s.balance, r.status AS rebuilt_status, s.status,
    CASE WHEN s.account IS NULL THEN 'only_left' WHEN r.account IS NULL THEN 'only_right' ELSE 'mismatch' END AS outcome
FROM rebuilt AS r FULL JOIN 'snapshot/*.parquet' AS s USING (account)
WHERE r.balance IS DISTINCT FROM s.balance OR r.status IS DISTINCT FROM s.status
