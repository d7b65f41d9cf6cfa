# Quantum ESPRESSO's pw.x. It saves only when it stops, and resumes with `restart_mode='restart'`.
programs: [pw.x]
values:
  input: [{ option: [-i, -in, -inp, -input] }, '{stdin}']
  control: { match: '(?i)^[ \t]*&control' }
  prefix: [{ match: '(?i)^[^!#\n]*\bprefix\s*=\s*["'']([^"'']+?)\s*["'']' }, pwscf]
  outdir:
    - { match: '(?i)^[^!#\n]*\boutdir\s*=\s*["'']([^"'']+?)/*\s*["'']' }
    - { variable: ESPRESSO_TMPDIR }
    - '.'
  setting: { match: '(?i)^[^!#\n]*\b(wfcdir|disk_io\s*=\s*["''](?:none|nowf|minimal)["''])' }
needs: [control]
cannot:
  - when: [setting]
    say: |
      with {setting}, not all that a restart needs is in `outdir`
        help: remove it from &control

stop: { file: '{prefix}.EXIT' }
saves: ['{outdir}/{prefix}.restart*']
companions:
  - '{outdir}/{prefix}.save'
  - '{outdir}/{prefix}.xml'
  - '{outdir}/{prefix}.wfc*'
  - '{outdir}/{prefix}.mix*'
  - '{outdir}/{prefix}.hub*'
  - '{outdir}/{prefix}.bfgs'
  - '{outdir}/{prefix}.md'
  - '{outdir}/{prefix}.update'
scratch: [/dev/stdout]
whole: at_stop
resume:
  edit:
    - { match: '(?i)\brestart_mode\s*=\s*["''][^"'']*["''][ \t]*,?', to: '' }
    - { match: '(?i)^[ \t]*&control', to: "{0}\n restart_mode='restart',\n" }
# Its status is 2 after a stop, as it is when it does not converge.
stopped: { output: 'Program stopped by user request|Maximum CPU time exceeded' }
finished: { status: [0] }
progress: 'iteration #\s*(\d+)\s+ecut'
