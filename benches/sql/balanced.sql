SELECT transfer, currency, sum(amount) AS total, 'violation' AS outcome
FROM 'entries/*.parquet'
GROUP BY transfer, currency
HAVING total <> 0
