# IQ-TREE. It cannot be asked to save, but does so every minute, and the same command resumes.
programs: [iqtree, iqtree2, iqtree3, iqtree-*, iqtree2-*, iqtree3-*]
values:
  input: { option: [-s, --aln, --msa] }
  prefix:
    - { option: [-pre, --prefix] }
    - { option: [-p, -q, -Q, -S, -sp, -spp], match: '^(.+?)/?$' }
    - { of: '{input}', match: '^(.+?)/?$' }
  redo: { of: '{arguments}', match: '^--?(?:redo|redo-tree|undo)$' }
needs: [prefix]
cannot:
  - when: [redo]
    say: |
      {redo} would discard the checkpoint at each resume
        help: drop it; QOE_RESUME=never starts afresh once

stop: after_save
saves: ['{prefix}.ckp.gz']
companions: ['{prefix}.ckp.gz.tmp']   # The old save is removed before this is renamed.
scratch: [/dev/stdout, '{prefix}.log', '{prefix}.model.gz']
whole: { command: [gzip, -t, --, '{prefix}.ckp.gz'] }
start: { add: [-cptime, '{every_s}'] }
finished:
  - { status: [0] }
  # Its last save follows its results, and may be the one after which it is ended.
  - { status: [143], command: [sh, -c, 'gzip -dc -- "$0" | grep -q "^finished: true"', '{prefix}.ckp.gz'] }
progress: '^Iteration (\d+)'
