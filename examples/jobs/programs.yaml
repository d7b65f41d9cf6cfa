# The example programs, which link qoe, with too little memory for all their heaps:
#
#     cargo build --release -p examples
#     qoe share examples/jobs/programs.yaml
budget: { cpu: 2 cores, memory: 400MiB, window: 1s }
defaults: { linked: true, cpu: { min: 10% }, memory: { min: 32MiB } }
jobs:
  - name: tiles
    command: [../../target/release/tiles, --views, 400000]
  - name: trees
    command: [../../target/release/trees, --trees, 400000]
    class: low
  - name: sor
    command: [../../target/release/sor, --size, 1500, --sweeps, 20000]
    deadline: 3min
reservations:
  - { name: pause, cpu: 1.9 cores, from: 30s, until: 10s }
