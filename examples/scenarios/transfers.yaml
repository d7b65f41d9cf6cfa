# Images travel one at a time, earliest deadline first. The first two are in time, at 90 s and at 30 s.
# The third would make the first late, so its reservation is refused.
hosts:
  - { count: 3, cores: 1 }
images: { a: 6000MB, b: 3000MB, c: 2000MB }
types:
  a: { image: a }
  b: { image: b }
  c: { image: c }
reservations:
  - { type: a, start: 100s, duration: 10min }
  - { type: b, start: 50s, duration: 10min }
  - { type: c, start: 80s, duration: 10min }
leases: { bandwidth: 100MB/s }
schedulers: lease-suspend
