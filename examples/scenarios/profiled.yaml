# Jobs whose heaps can give up memory, on hosts that are short of it. `trees.json` has the runs of
#   qoe profile --repeats 2 -- trees --trees 2000
# in which a sixth of the memory cost no time. Without a profile, a job needs all that it asks for.
hosts:
  - { count: 4, cores: 8, memory: $memory }
requests:
  - count: 300
    every: { mean: 4min }
    duration: { min: 30min, max: 3h }
    memory: 6GiB
    class: { high: 20%, medium: 50%, low: 30% }
    profile: trees.json
schedulers: [easy, ffi, min-class, margin]
sweep:
  memory: [16GiB, 24GiB, 32GiB, 40GiB, 48GiB]
