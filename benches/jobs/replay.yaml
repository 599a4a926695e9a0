name: replay
sources:
  events: { path: events/ }
  opening: { path: opening/ }
  snapshot: { path: snapshot/ }
  rebuilt:
    replay:
      events: events
      id: event_id
      key: [account]
      order_by: [occurred_at]
      start: opening
      sum: [balance]
      last: [status]
checks:
  main:
    match: { left: rebuilt, right: snapshot, key: [account] }
