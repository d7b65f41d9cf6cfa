//! qoe for programs in C, C++ and Fortran. `include/qoe.h` documents each function, and `docs/c.md` shows
//! their use.
//!
//! The functions take pointers that C code has given, so nearly every module has `unsafe` in it. Each such
//! function asks of its caller only what the header says.
#![allow(unsafe_code)]

mod boundary;
mod job;
mod outputs;
mod overruns;
mod ranks;
mod regions;
mod resources;
mod restart;
mod run;
mod saving;
mod swaps;
mod units;
