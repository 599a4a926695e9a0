# yaml-language-server: $schema=../docs/job.schema.json
# tieout run jobs/migration.yaml
name: migration
description: The new warehouse holds the same invoices as the old database.

sources:
  # Without `columns`, every column is compared, and one that the move lost fails the check.
  old:
    path: ../fixtures/examples/migration/old/
  new:
    # Upper-case names and wider numbers need no setting. Only the renamed column is listed.
    path: ../fixtures/examples/migration/new/
    columns:
      issued_at: ISSUED_AT_UTC
    other_columns: keep

checks:
  invoices:
    match:
      left: old
      right: new
      key: [id]
      ignore: [loaded_at]
