budget: { cpu: 8 cores, memory: 32GiB, max_degradation: 40%, window: 2s }
defaults: { linked: true, env: { A: 1 }, tries: 2 }
jobs:
  - name: solver
    command: [sor, --omega, 1.0, "a b"]
    dir: work
    class: high
    cpu: { min: 1 core, max: 8 cores }
    memory: { min: 256MiB, max: 16GiB }
    deadline: "18:00"
    policy: { checkpoint: { every: 5min } }
  - name: sweep
    command: ./case $QOE_INDEX
    linked: false
    after: [solver]
    array: 1-3
    recipe: { stop: { signal: USR1 }, saves: [state.ckp] }
reservations:
  - { name: course, cpu: 4 cores, memory: 16GiB, from: "2026-03-02 14:00", until: 2h }
