# yaml-language-server: $schema=../docs/job.schema.json
# tieout run jobs/restored-database.yaml
# tieout impact jobs/restored-database.yaml --source categories --where "id = 1"
name: restored-database
description: The restored tables are whole, and hold every order that the last export had.

sources:
  categories: { path: ../fixtures/examples/restored-database/restored/categories.parquet }
  products: { path: ../fixtures/examples/restored-database/restored/products.parquet }
  orders: { path: ../fixtures/examples/restored-database/restored/orders.parquet }
  lines: { path: ../fixtures/examples/restored-database/restored/lines.parquet }
  exported_orders: { path: ../fixtures/examples/restored-database/exported/orders.parquet }

checks:
  # `on_delete` repeats the database's own rule. Only `tieout impact` reads it.
  category-tree:
    references: { child: categories, key: [parent_id], parent: categories, parent_key: [id], on_delete: cascade }
  products-filed:
    references:
      child: products
      key: [category_id]
      parent: categories
      parent_key: [id]
      required: true
      on_delete: cascade
  lines-have-products:
    references: { child: lines, key: [product_id], parent: products, parent_key: [id], on_delete: restrict }
  lines-have-orders:
    references: { child: lines, key: [order_id], parent: orders, parent_key: [id], on_delete: cascade }
  lines-once:
    unique: { source: lines, key: [order_id, line] }
  sane-prices:
    rows: { source: products, key: [id], assert: price > 0 }
  orders-add-up:
    sql: { file: sql/orders_add_up.sql, key: [id] }
  no-order-lost:
    append_only: { before: exported_orders, after: orders, key: [id] }
