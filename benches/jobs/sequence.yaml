name: sequence
sources:
  events: { path: events/ }
checks:
  main:
    sequence: { source: events, key: [account], number: version, first: 1 }
