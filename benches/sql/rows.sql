SELECT order_no, amount, refunded, 'violation' AS outcome
FROM 'orders/*.parquet'
WHERE (amount >= 0 AND refunded <= amount) IS NOT TRUE
