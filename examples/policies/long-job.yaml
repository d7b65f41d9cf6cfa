# A job of several days, on a machine that may take it away at any time.

resources:
  memory: { limit: 16GiB }

checkpoint:
  # The interval that loses least time, from what a checkpoint is measured to cost.
  every: auto
  mean_time_between_failures: 12h
  keep: 3

# Warn when no work has been counted for this long.
progress: { window: 1min, stall_after: 30min }

rules:
  # Save early when memory runs short.
  - when: { resource: memory, above: 90% }
    do: [log, checkpoint]
