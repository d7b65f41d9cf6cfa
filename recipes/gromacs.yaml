# GROMACS: `gmx mdrun`. It saves on one SIGTERM, and by itself every 15 minutes.
programs: [gmx, gmx_*]
values:
  mdrun: { of: '{arguments}', match: '^mdrun$' }
  name: { option: -deffnm }
  input:
    - { option: -s, match: '^(.+?)(?:\.tpr)?$', gives: '{1}.tpr' }
    - '{name}.tpr'
    - topol.tpr
  save:
    - { option: -cpo, match: '^(.+?)(?:\.cpt)?$' }
    - '{name}'
    - state
  log:
    - { option: -g, match: '^(.+?)(?:\.log)?$' }
    - '{name}'
    - md
  nsteps: { option: -nsteps, match: '^\d+$' }
  cpi: { option: -cpi }
  other_run: { of: '{arguments}', match: '^-(?:multidir|rerun|cpnum|plumed|membed)$' }
  run: { of: "{mdrun}\n{arguments}", match: '\A(?s:.*)', except: '^--?(?:h|version)$' }
needs: [run]
refuse:
  - when: [nsteps, cpi]
    say: |
      with -cpi, -nsteps adds {nsteps} steps at each resume, so the job would never end
        help: drop -nsteps, and set the steps with `gmx convert-tpr -nsteps {nsteps}`; `--recipe none` runs it as it is
cannot:
  - when: [nsteps]
    say: |
      -nsteps would add {nsteps} steps at each resume
        help: drop it, and set the steps with `gmx convert-tpr -nsteps {nsteps}`
  - when: [other_run]
    say: |
      with {other_run}, the run's state is not in one checkpoint
        help: write a recipe of your own, which names its files

stop: { signal: TERM }
saves: ['{save}.cpt']
scratch: ['{save}_prev.cpt', '{log}.log', '#*#']
whole: { ends: { '{save}.cpt': '\x00\x02\x9f\x2b' } }   # The number that ends every checkpoint.
start: { add: [-v, -cpt, '{every_min}'] }                 # Only -v shows the steps.
resume: { add: [-cpi, '{save}.cpt'] }
# It exits 1 after a signal, but 0 after -maxh.
stopped: { output: 'Received the .* signal|Run time exceeded' }
finished: { status: [0] }
progress: '^(?:imb.*|vol.*|pme/F.*)?[sS]tep=? *(\d+)(?:,|$)'
total: { output: '^(\d+) steps, ' }
