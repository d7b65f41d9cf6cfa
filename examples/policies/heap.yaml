# For the programs that have a heap:
#
#   QOE_POLICY=examples/policies/heap.yaml cargo run --release --bin trees
#   QOE_POLICY=examples/policies/heap.yaml cargo run --release --bin tiles
#
# The `heap` events in the run's events.jsonl give each new limit, and the reason for it.

heap:
  # The smallest heap that costs at most 10% more time than one at `max`.
  # To compare, remove `max_slowdown` and try fixed, balancer, or m0 to m3.
  resize: auto
  max_slowdown: 10%
  min: 50MiB
  max: 350MiB

resources:
  # Lower this to 64MiB, even while the program runs: the heap shrinks, and the job goes on.
  memory: { limit: 512MiB }
