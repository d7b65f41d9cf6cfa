# What would checkpoints save? A cluster of old and new hosts runs long jobs for a week, and a course
# books part of it every morning.
hosts:
  - { count: 6, cores: 16, memory: 64GiB }
  - { count: 2, cores: 32, memory: 256GiB }
requests:
  - count: 250
    every: { mean: 40min }
    duration: { min: 1h, max: 20h }
    cores: 4
    memory: 12GiB
  - count: 20
    every: { mean: 8h }
    duration: { mean: 10h }
    tasks: 4
    cores: 8
    memory: 24GiB
reservations:
  - { count: 7, every: 1d, at: 7h, start: 9h, duration: 3h, tasks: $seats, cores: 2, memory: 4GiB }
leases: { suspend_rate: 500MB/s, resume_rate: 1GB/s }
schedulers: [lease-suspend, lease-cancel, lease-drain]
sweep:
  seats: { from: 10, to: 60, step: 10 }
