values:
  state: { option: --state }
saves: ['{state}']
scratch: ['{state}.new']
resume: { add: [--restart] }
stopped: { status: [3] }
finished: { output: '^checksum: ' }
progress: 'step (\d+)/(\d+)'
