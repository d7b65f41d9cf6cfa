//! The checkpointer as a program uses it, on the real file system and with real forks.

mod files;
mod forks;
mod modes;
mod ranks;
mod regions;
mod regrouping;
mod restoring;
mod sharing;
mod stages;
mod support;
mod threads;
