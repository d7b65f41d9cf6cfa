# The sample policy of J. Simão, "Economics-inspired Adaptive Resource Allocation and
# Scheduling for Cloud Environments" (PhD thesis, 2015).

resources:
  # At most 15 threads, and an error beyond that.
  threads: { limit: 15, on_limit: deny }

rules:
  # Once all local CPUs are busy, new threads go to the cluster. The program registers the
  # callback that sends them there. Set the number to the CPUs of the machine, less one.
  - when: { resource: threads, above: 3 }
    do: { call: spawn_on_cluster }

  # CPU at most 75% as a mean of 5 samples, and a pause of 500 ms whenever it is above.
  - when: { resource: cpu, above: 75%, average_over: 5 samples }
    do: { suspend: 500ms }
