name: append_only
sources:
  yesterday: { path: yesterday/ }
  today: { path: today/ }
checks:
  main:
    append_only: { before: yesterday, after: today, key: [event_id] }
