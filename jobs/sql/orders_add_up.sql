-- The orders whose total is not the sum of their lines.
SELECT orders.id, orders.total, coalesce(sum(lines.amount), 0) AS sum_of_lines
FROM orders LEFT JOIN lines ON lines.order_id = orders.id
GROUP BY orders.id, orders.total
HAVING orders.total IS DISTINCT FROM coalesce(sum(lines.amount), 0)
