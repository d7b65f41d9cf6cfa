# One host, one job, and a reservation that cuts through it. The job ends at 1344 s if it is suspended
# and at 1900 s if it is cancelled. A scheduler that cannot stop it must refuse the reservation.
hosts:
  - { cores: 1, memory: 1024MB }
images: { solver: 2000MB, course: 3000MB }
requests:
  - { duration: 1000s, memory: 1024MB, image: solver }
reservations:
  - { at: 100s, start: 600s, duration: 300s, memory: 1024MB, image: course }
leases: { bandwidth: 100MB/s, suspend_rate: 64MB/s, resume_rate: 128MB/s }
schedulers: [lease-suspend, lease-cancel, lease-drain]
