# CP2K: molecular dynamics, and the optimisation of a geometry or a cell. Its restart file is a whole input.
programs: [cp2k, cp2k.*]
values:
  input: [{ option: -i }, { of: '{arguments}', match: '^([^-\n].*)\z' }]
  output: { option: -o }
  project: [{ match: '(?i)^[ \t]*PROJECT(?:_NAME)?[ \t]+"?([^\s"!#]+)' }, PROJECT]
  # It looks for EXIT_MD or EXIT_GEO between steps. EXIT would also cut a step's SCF short.
  loop:
    - { match: '(?i)^[ \t]*RUN_TYPE[ \t]+(?:MD|MOLECULAR_DYNAMICS)\b', gives: MD }
    - { match: '(?i)^[ \t]*RUN_TYPE[ \t]+(?:GEO_OPT|GEOMETRY_OPTIMIZATION|CELL_OPT)\b', gives: GEO }
  steps: { match: '(?i)^[ \t]*&MD\b(?s:.*?)^[ \t]*STEPS[ \t]+(\d+)' }
  other_line:
    - { match: '(?i)^[ \t]*(?:@INCLUDE|&EXT_RESTART|STEP_START_VAL|MAX_STEPS|&RESTART[ \t]+OFF)\b.*' }
    - { match: '(?i)^[ \t]*(?:FORMAT[ \t]+(?:DCD|PDB)\w*|(?:PROJECT(?:_NAME)?|STEPS)[ \t].*\$.*)' }
    - { match: '(?i)^[ \t]*&(?:RESTART|TRAJECTORY|ENERGY)\b[^&]*?^[ \t]*(FILENAME.*)' }
  step: { in: '{project}-1.restart', match: '^[ \t]*STEP_START_VAL[ \t]+(\d+)' }
  left: { of: '{steps}', minus: '{step}' }
  if_md: { of: '{loop}', match: MD, gives: '' }
needs: [loop]
cannot:
  - when: [other_line]
    say: |
      with `{other_line}`, it cannot tell the run's files or its last step
        help: leave that line out or write its value in place, or give a recipe of your own

stop: { file: '{project}.EXIT_{loop}' }
delay: 20s
saves: ['{project}-1.restart']
companions: ['{project}-1.restart.bak-1', '{project}-BFGS.Hessian']
scratch: [/dev/stdout, '{project}-*.bak-*', '{project}-1_*.restart', '{project}-RESTART.wfn']
whole: { ends: { '{project}-1.restart': '\n &END FORCE_EVAL\n' } }
resume:
  input: '{project}-1.restart'
  edit:
    # STEPS counts from where a run begins.
    - { match: '^([ \t]*&MD\b(?s:.*?)^[ \t]*STEPS[ \t]+)\d+', to: '{1}{left}' }
appends:
  - { files: '{project}-1.ener', record: '^ +(\d+) ', step: '{step}' }
  - { files: '{project}-1.cell', record: '^ +(\d+) ', step: '{step}' }
  - { files: '{project}-1.stress', record: '^ +(\d+) ', step: '{step}' }
  - files: "{project}-pos-1.xyz\n{project}-vel-1.xyz\n{project}-frc-1.xyz"
    record: '^ *\d+\n i = *(\d+),'
    step: '{step}'
stopped: { output: 'run terminated (?:by external request|- exceeded requested execution time)' }
finished: { status: [0] }
log: '{output}'
progress: '(?:MD\| Step number|OPT\| Step number|Informations at step =)\s+(\d+)'
total: '{steps}{if_md}'
