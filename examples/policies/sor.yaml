# For a first run:
#
#   QOE_POLICY=examples/policies/sor.yaml cargo run --release --bin sor
#
# Press Ctrl-C or kill it, and the same command goes on from the last checkpoint.

resources:
  # The default grid takes 31 MiB. With `--size 9000` the job saves itself and stops.
  memory: { limit: 512MiB }
  # `--threads 16` is refused.
  threads: { limit: 8, on_limit: deny }

checkpoint:
  # Often, for a run of half a minute. A real job would say `10min`, or `auto`.
  every: 5s
  keep: 2
