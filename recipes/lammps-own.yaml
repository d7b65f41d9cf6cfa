# LAMMPS, with an input that stops and resumes by lines of its own. It halts on a file whose name has
# STOP in it, ends with `quit 75` if steps are left, and reads its restart file if that exists.
programs: [lmp, lmp_*, lmp-*, lammps]
values:
  input: [{ option: [-in, -i] }, '{stdin}']
  stop: { match: '^[^#\n]*is_file\(([\w./-]*STOP[\w./-]*)\)' }
  save: { match: '^[^#\n]*read_restart[ \t]+([\w./*-]+)' }
  quit: { match: '^[^#\n]*quit[ \t]+75' }
needs: [stop, save, quit]

stop: { file: '{stop}' }
saves: ['{save}']
scratch: [/dev/stdout, log.lammps]
stopped: { status: [75] }
finished: { status: [0] }
progress: '^\s*(\d+)(?:\s+-?[\d.]+(?:e[-+]\d+)?){2,}\s*$'
