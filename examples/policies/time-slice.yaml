# Work in slices: after 5 s of CPU time the job saves itself and exits 75, which means "run me again".
#
#   export QOE_POLICY=examples/policies/time-slice.yaml
#   while cargo run --release --bin sor; [ $? = 75 ]; do :; done

resources:
  cpu_time: { limit: 5s }

# Only the stops are saved.
checkpoint: { every: never }
