//! The jobs file, and the arbiter on simulated jobs, through the public API.

mod admission;
mod file;
mod lives;
mod properties;
mod recipes;
mod reservations;
mod trading;
mod utility;
mod world;
