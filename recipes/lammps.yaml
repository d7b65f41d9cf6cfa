# LAMMPS, with an input that knows nothing of restarts. It saves only if its input says so, so it is
# given a copy in which each `run` halts on request and every 10 minutes, and writes a restart file.
#
# The copy for a resume reads that file in the place of making the box, and leaves out what has changed
# the atoms before the `run` that was halted. That is right only for commands whose state is known to be
# in the restart file or to be made again, so any other command rules it out.
programs: [lmp, lmp_*, lmp-*, lammps]
values:
  input: [{ option: [-in, -i] }, '{stdin}']
  # All up to the last run. What follows is carried out once, at the end.
  head: { match: '\A(?s:.*)^[ \t]*run[ \t].*' }
  other_line:
    - of: '{arguments}'
      match: '^-(?:p|partition|r2data|restart2data|restart2dump|skiprun|sr|mpicolor)$'
    - match: '^[ \t]*(?:jump|label|next|clear)\b.*'
    - of: '{head}'
      match: '^[ \t]*[^#\s](?:.*&[ \t]*\r?\n)*.*'
      except: >-
        (?x) \A \s* (?:
        (?: units | dimension | boundary | newton | processors | package | suffix | atom_style | atom_modify
          | lattice | region | create_box | read_data | read_restart | create_atoms | delete_atoms | replicate
          | displace_atoms | change_box | set | velocity | mass | group | special_bonds | dielectric
          | (?:pair|bond|angle|dihedral|improper)_(?:style|coeff) | pair_modify | kspace_style | kspace_modify
          | neighbor | neigh_modify | comm_modify | comm_style | timestep | reset_timestep | min_style
          | min_modify | minimize | thermo | thermo_style | thermo_modify | fix_modify | compute_modify
          | unfix | uncompute | undump | dump_modify | restart | write_restart | write_data | write_dump
          | print | echo | log ) \s
        | fix \s+ \S+ \s+ \S+ \s+ (?: nve | nve/limit | nvt | npt | nph | langevin | temp/berendsen
          | temp/rescale | press/berendsen | momentum | setforce | enforce2d | viscous | shake | wall/reflect
          | box/relax ) (?: \s | $ )
        | compute \s+ \S+ \s+ \S+ \s+ (?: temp | temp/com | temp/partial | pe | ke | pressure | com | gyration
          | reduce | (?:pe|ke|stress|cna|centro|coord|property)/atom ) (?: \s | $ )
        | dump \s+ \S+ \s+ \S+ \s+ (?: (?:atom|custom|xyz) \s | \S+ \s+ \S+ \s+ \S*\* )
        | variable \s+ \w+ \s+ (?: (?:index|string|getenv) \s | equal \s+
          (?: [-+*/^().\d\ \t"'] | \de | \$\{\w+\} | \$\w | v_\w+ | sqrt | exp | ln | round | floor | ceil | PI )+
          (?: \x23.* )? \z )
        | run \s+ (?: \d+ | \$\{\w+\} | \$\w ) (?: \s+ upto )? \s* (?: \x23.* )? \z
        )
    # What is computed from the atoms would come out otherwise at a resume.
    - of: '{head}'
      match: >-
        (?x) ^ [\ \t]* (?: [^\x23\s].* \$\( | group \s .* \s dynamic \s | (?:bond|angle|dihedral|improper)_style \s+ (?:hybrid|table)
        | dump \s .* \s [^\s*]+ \.(?:gz|zst|bin|lammpsbin) \b | dump \s .* %
        | dump_modify \s .* \s (?: first | every | delay | time | units | header | (?:append|flush) \s+ no ) \b
        | create_atoms \s .* \s mol \s | read_data \s .* \s add \s | pair_style \s .* (?:gran|reax|comb) ) .*
    # The steps in a dump must rise, for it to be cut back.
    - { of: '{head}', match: '^[ \t]*dump[ \t](?s:.*?)^[ \t]*(reset_timestep.*)' }
  odd_folder: { of: '{dir}', match: '[^\w./+-]' }
  every: ['{every_s}', '600']
  log: [{ option: [-log, -l] }, log.lammps]
  screen: { option: [-screen, -sc], match: '.+', except: '^none$' }
  # To read a restart file undoes a pair style that it does not hold.
  early_pair_style:
    - { match: '^[ \t]*(pair_style(?:.*&[ \t]*\r?\n)*.*)(?s:.*)^[ \t]*(?:create_box|read_data)' }
    - ''
  line_of_run: { in: '{dir}/lammps.at', match: 'line (\d+)' }
  from: { in: '{dir}/lammps.at', match: 'from (\d+)' }
  to: { in: '{dir}/lammps.at', match: 'to (\d+)' }
  step: { in: '{dir}/lammps.at', match: 'step (\d+)' }
  dumps: { in: '{dir}/lammps.dumps', match: '^.+$', all: true }
needs: [head]
cannot:
  - when: [other_line]
    say: |
      it cannot vouch for `{other_line}` after a restart
        help: have the input append to its outputs and resume by these lines, which qoe will then use:
          if "$(is_file(state.restart))" then "read_restart state.restart" else "include setup.in"
          variable stop equal is_file(STOP)
          fix halt all halt 100 v_stop > 0 error continue
          run ${N} upto
          write_restart state.restart
          if "$(step) < ${N}" then "quit 75"
  - when: [odd_folder]
    say: |
      LAMMPS cannot be given the path of the run's folder, `{dir}`
        help: name one of letters and digits with --dir

stop: { file: '{dir}/stop' }
delay: 10s
saves: ['{dir}/lammps.restart', '{dir}/lammps.at']
scratch: [/dev/stdout, '{log}']
whole: { ends: { '{dir}/lammps.at': 'step \d+\n', '{dir}/lammps.restart': 'LammpS RestartT\x00' } }
start:
  add: [-in, '{copy}']   # `jump` needs a file.
  edit:
    # A resume is exact at a step at which the atoms are sorted, which is every 1,000th. A run that takes
    # over 10 s for so many halts sooner.
    - match: '\A'
      to: |
        variable qoe_halt equal "(is_file({dir}/stop)||cpu>{every})&&(step%1000==0||cpu*100>elapsed)"
    - match: '^[ \t]*dump[ \t]+\S+[ \t]+\S+[ \t]+\S+[ \t]+\S+[ \t]+([^\s*]+)(?:[ \t](?:.*&[ \t]*\r?\n)*.*)?$'
      to: |-
        {0}
        print "{1}" append {dir}/lammps.dumps screen no
    # Only the first rank writes a file and reads an included one, so all ranks agree on whether to quit.
    - match: '^[ \t]*run[ \t]+([^\s#]+)[ \t]*(upto)?.*'
      to: |-
        variable qoe_from equal $(step)
        variable qoe_to equal $(step)+{1}
        variable qoe_toupto equal {1}
        variable qoe_to equal ${qoe_to{2}}
        if "$(is_defined(variable,qoe_resumed_to))" then "variable qoe_from equal ${qoe_resumed_from}" &
          "variable qoe_to equal ${qoe_resumed_to}" "variable qoe_resumed_to delete"
        print "Running to step ${qoe_to}"
        label qoe_run_{line}
        fix qoe_halt all halt 100 v_qoe_halt > 0 error continue message no
        run ${qoe_to} upto start ${qoe_from} stop ${qoe_to}
        unfix qoe_halt
        if "$(step) >= ${qoe_to}" then "jump SELF qoe_end_{line}"
        print "# saving" file {dir}/lammps.at screen no
        write_restart {dir}/lammps.restart
        print "variable qoe_quit equal $(is_file({dir}/stop)) # line {line} from ${qoe_from} to ${qoe_to} step $(step)" &
          file {dir}/lammps.at screen no
        include {dir}/lammps.at
        if "${qoe_quit}" then "print stopped file {dir}/stopped screen no" quit
        jump SELF qoe_run_{line}
        label qoe_end_{line}
resume:
  add: [-log, none]
  edit:
    - match: '\A'
      to: |
        log {log} append
        variable qoe_resumed_from equal {from}
        variable qoe_resumed_to equal {to}
    - match: '^[ \t]*(?:create_box|read_data|read_restart)\b(?:.*&[ \t]*\r?\n)*.*'
      to: |-
        read_restart {dir}/lammps.restart
        {early_pair_style}
    - before: '{line_of_run}'
      match: >-
        (?x) ^ [\ \t]* (?: run | minimize | reset_timestep | create_atoms | delete_atoms | replicate | displace_atoms
        | change_box | set | velocity | group | print | write_\w+ ) \b (?: .* & [\ \t]* \r?\n )* .*
      to: ''
    - before: '{line_of_run}'
      match: '^[ \t]*log[ \t]+([^\s#]+).*'
      to: 'log {1} append'
    - before: '{line_of_run}'
      match: '^[ \t]*dump[ \t]+(\S+)(?:.*&[ \t]*\r?\n)*.*'
      to: |-
        {0}
        dump_modify {1} append yes delay $({step}+1)
appends:
  - { files: '{dumps}', record: '^(?:ITEM: TIMESTEP\n|\d+\n ?Atoms\. Timestep: )(\d+)\s', step: '{step}' }
stopped: { file: '{dir}/stopped' }
finished: { status: [0] }
log: '{screen}'
progress: '^\s*(\d+)(?:\s+-?[\d.]+(?:e[-+]\d+)?){2,}\s*$'
total: { output: '^Running to step (\d+)' }
