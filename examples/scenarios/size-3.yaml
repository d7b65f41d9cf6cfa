# The data centre Size-3 of Simão (2015). The sweep goes from Base's first refusal
# to the highest load of size-1.yaml, which is 1.9 virtual cores for each real one.
hosts: # Four cores with two hyper-threads each.
  - { count: 40, cores: 8, power: 1860 MIPS, memory: 8GB }
  - { count: 40, cores: 8, power: 2660 MIPS, memory: 8GB }
enforce_memory: false # As in the thesis's simulator. A real plan leaves this out.
types:
  extra: &extra
    cores: 2
    power: 2500 MIPS
    memory: 3.5GB
    price_per_core_hour: { high: 2.40, medium: 1.92, low: 1.54 }
  regular: &regular
    cores: 2
    power: 2000 MIPS
    memory: 2.4GB
    price_per_core_hour: { high: 1.60, medium: 1.28, low: 1.02 }
  small: &small
    cores: 2
    power: 1000 MIPS
    memory: 1.7GB
    price_per_core_hour: { high: 0.80, medium: 0.64, low: 0.51 }
  micro: &micro
    cores: 2
    power: 500 MIPS
    memory: 1GB
    price_per_core_hour: { high: 0.40, medium: 0.32, low: 0.26 }
  extra-4: { <<: *extra, cores: 4 }
  regular-4: { <<: *regular, cores: 4 }
  small-4: { <<: *small, cores: 4 }
  micro-4: { <<: *micro, cores: 4 }
requests:
  - count: $vms
    type: [extra, regular, small, micro, extra-4, regular-4, small-4, micro-4]
    class: { high: 20%, medium: 50%, low: 30% }
    term: 1h
schedulers:
  [ffi-sharing, oversubscription, min, max, min-class, max-class, random, optimal, margin-all, margin]
sweep:
  vms: [181, 213, 245, 277, 309, 341, 373, 405]
