# MrBayes. It cannot be asked to save, but does so every `checkfreq` generations. It resumes only with
# `append=yes` in its input, and without that overwrites its checkpoint.
programs: [mb, mb-mpi, mrbayes]
values:
  input: { of: '{arguments}', match: '^[^-].*' }
  mcmc: { match: '(?i)(?:^|[;\]])[ \t]*mcmc\b[^;]*;' }
  # By default, its files are named after the one that holds the data.
  name:
    - { match: '(?i)\bmcmcp?\b[^;]*\bfile\w*\s*=\s*([^\s;]+)' }
    - { match: '(?i)\bbegin\s+(?:data|characters)\b', gives: '{input}' }
    - { match: '(?i)(?:^|;)\s*exe\w*\s+([^\s;]+)' }
  ngen:
    - { match: '(?i)\A(?s:.*)\bngen\s*=\s*(\d+)' }
    - '1000000'
  # It refuses to append to a chain that is complete, so only the commands after that are left.
  verb: [{ in: '{name}.ckp', match: '\[generation: {ngen}\]', gives: mcmcp }, mcmc]
  second_run: { match: '(?i)(?:^|[;\]])[ \t]*(?:ss\b|mcmc\b(?s:.*)(?:^|[;\]])[ \t]*mcmc\b)' }
  unsaved: { match: '(?i)\bcheckpoint\s*=\s*no' }
  odd_name: { of: '{name}', match: '["'']' }
needs: [mcmc, name]
cannot:
  - when: [second_run]
    say: |
      the input has `ss` or several `mcmc` commands, and a checkpoint does not say which it is of
        help: give each `mcmc` a file and a job of its own
  - when: [unsaved]
    say: |
      the input turns checkpoints off
        help: remove `checkpoint=no`
  - when: [odd_name]
    say: |
      the name of its files is in quotes
        help: add `filename=` to `mcmc`, with a plain name

stop: { after_save: KILL }   # On SIGTERM it asks a question, and runs on.
saves: ['{name}.ckp']
companions: ['{name}.ckp~']
scratch: [/dev/stdout, '{name}.*~']
whole: { ends: { '{name}.ckp': '\t;\nend;\s*' } }
start:
  edit:
    - { match: '(?i)((?:^|[;\]])[ \t]*)mcmc\b([^;]*);', to: '{1}mcmc{2} filename={name};' }
resume:
  edit:
    - { match: '(?i)((?:^|[;\]])[ \t]*)mcmc\b([^;]*);', to: '{1}{verb}{2} filename={name} append=yes;' }
stopped: { output: 'Mcmc run aborted' }
finished: { status: [0] }
progress: '^\s*(\d+) -- [\[(]'
total: '{ngen}'
