# Four jobs that need only a shell and awk, on one core, for about a minute:
#
#     qoe share examples/jobs/demo.yaml      # and `qoe top` in another terminal
#
# `poller` burns all the CPU that it is given and gains nothing from it. The arbiter finds that out,
# and gives its share to the two that compute. `late` does not fit until one of those has ended.
budget: { cpu: 1 core, window: 1s }
defaults:
  progress: '(\d+) of (\d+)'
jobs:
  - name: primes
    class: high
    cpu: { min: 30% }
    command: |
      awk 'BEGIN {
        for (block = 1; block <= 2000; block++) {
          for (n = 1e6; n < 1e6 + 2000; n++) { for (d = 2; d * d <= n && n % d; d++); found += d * d > n }
          print block, "of", 2000; fflush()
        }
      }'
  - name: pi
    cpu: { min: 15% }
    command: |
      awk 'BEGIN {
        for (block = 1; block <= 2000; block++) {
          for (i = 0; i < 100000; i++) hits += rand() ^ 2 + rand() ^ 2 < 1
          print block, "of", 2000, "pi:", hits / block / 25000; fflush()
        }
      }'
  - name: poller
    cpu: { min: 5% }
    command: |
      awk 'function now() { getline < "/proc/uptime"; close("/proc/uptime"); return $1 }
      BEGIN {
        start = now()
        for (reading = 1; reading <= 2000; reading++) {
          while (now() < start + reading / 40);
          print reading, "of", 2000; fflush()
        }
      }'
  - name: late
    class: low
    cpu: { min: 60% }
    command: for step in 1 2 3 4 5; do sleep 1; echo "$step of 5"; done
