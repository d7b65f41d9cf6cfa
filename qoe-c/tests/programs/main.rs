//! Compiles the programs of `tests/subjects` against the library, and interrupts them.
//!
//! Those in C need only the compiler that Rust links with. `.ci/c` runs the others, which are ignored here.

mod c;
mod cpp;
mod fortran;
mod header;
mod manual;
mod mpi;
mod rig;
