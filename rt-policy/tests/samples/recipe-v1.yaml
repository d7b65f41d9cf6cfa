version: 1
programs: [flow]
values:
  input: { option: --case }
  name: [{ match: '^name = (\w+)' }, flow]
stop: { file: '{name}.STOP' }
grace: 10min
saves: ['{name}.h5']
resume:
  add: [--restart]
  edit: [{ match: '^restart = no', to: 'restart = yes # {line}' }]
stopped: { status: [1] }
finished: { file: result.dat }
progress: 'step (\d+)'
total: 12000
