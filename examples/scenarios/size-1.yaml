# The data centre Size-1 of Simão (2015). Every VM stays for an hour, so revenue is that of one hour.
# The sweep starts at Base's first refusal.
hosts:
  - { count: 10, cores: 2, power: 1860 MIPS, memory: 4GB }
  - { count: 10, cores: 2, power: 2660 MIPS, memory: 4GB }
enforce_memory: false # As in the thesis's simulator. A real plan leaves this out.
types:
  extra:
    power: 2500 MIPS
    memory: 3.5GB
    price_per_core_hour: { high: 2.40, medium: 1.92, low: 1.54 }
  regular:
    power: 2000 MIPS
    memory: 2.4GB
    price_per_core_hour: { high: 1.60, medium: 1.28, low: 1.02 }
  small:
    power: 1000 MIPS
    memory: 1.7GB
    price_per_core_hour: { high: 0.80, medium: 0.64, low: 0.51 }
  micro:
    power: 500 MIPS
    memory: 1GB
    price_per_core_hour: { high: 0.40, medium: 0.32, low: 0.26 }
requests:
  - count: $vms
    type: [extra, regular, small, micro]
    class: { high: 20%, medium: 50%, low: 30% }
    term: 1h
schedulers:
  [ffi-sharing, oversubscription, min, max, min-class, max-class, random, optimal, margin-all, margin]
sweep:
  vms: [41, 46, 51, 56, 61, 66, 71, 76]
