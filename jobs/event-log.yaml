# yaml-language-server: $schema=../docs/job.schema.json
# tieout run jobs/event-log.yaml --period 2026-03-01
name: event-log
description: Each wallet's balance is what its events add up to.
period: { every: day, timezone: UTC }

sources:
  # A transfer is one event, with a row for each wallet that it touches.
  events:
    path: ../fixtures/examples/event-log/events-{date}.parquet
    columns:
      event_id: event_id
      wallet: wallet
      version: version
      occurred_at: occurred_at
      agent: agent
      reverses: reverses
      balance: { sql: payload ->> 'amount', currency: EUR }
  # Both files list every wallet each day, and may equal the previous day's.
  opening:
    path: ../fixtures/examples/event-log/opening-{date}.csv
    snapshot: true
    columns: &wallets { wallet: wallet, balance: { currency: EUR } }
  closing:
    path: ../fixtures/examples/event-log/closing-{date}.csv
    snapshot: true
    columns: *wallets
  # Not a snapshot: the next day's `opening` includes a wrong balance, so a match on that day must not clear its break.
  rebuilt:
    snapshot: false
    replay:
      events: events
      id: event_id
      key: [wallet]
      order_by: [occurred_at]
      start: opening
      sum: [balance]
      reverses: reverses
  # `balanced` counts every row, so redeliveries must go first.
  entries:
    query: SELECT DISTINCT event_id, wallet, balance FROM events

checks:
  snapshot:
    match: { left: rebuilt, right: closing, key: [wallet] }
    overdue_after: 3 days
  unbroken:
    sequence: { source: events, key: [wallet], number: version }
  transfers-balance:
    balanced: { source: entries, key: [event_id], field: balance }
