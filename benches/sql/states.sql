WITH pairs AS (
    SELECT order_no, o.status AS ordered, s.status AS shipped
    FROM 'orders/*.parquet' AS o FULL JOIN 'shipments/*.parquet' AS s USING (order_no)
)
SELECT *, 'violation' AS outcome
FROM pairs ANTI JOIN read_csv('mappings/states.csv', header = true) AS allowed
    ON ordered IS NOT DISTINCT FROM allowed."order" AND shipped IS NOT DISTINCT FROM allowed.shipment
