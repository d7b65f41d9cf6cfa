//! Safe calls of `mpi.c`: [`World`]. The `mpi` crate would serve as well, but needs libclang to build.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::process::ExitCode;
use std::time::Duration;

// These are the signatures in `mpi.c`.
unsafe extern "C" {
    safe fn sor_mpi_start(rank: &mut c_int, count: &mut c_int);
    fn sor_mpi_sum(words: *mut u64, len: c_int);
    fn sor_mpi_swap(peer: c_int, out: *const f64, into: *mut f64, len: c_int);
    safe fn sor_mpi_finalize();
    safe fn sor_mpi_abort(status: c_int);
}

/// All ranks. Only the main thread uses it.
#[derive(Clone, Copy)]
pub(crate) struct World {
    pub(crate) rank: u32,
    pub(crate) count: u32,
}

impl World {
    pub(crate) fn start() -> Self {
        let (mut rank, mut count) = (0, 0);
        sor_mpi_start(&mut rank, &mut count);
        Self { rank: rank as u32, count: count as u32 }
    }

    pub(crate) fn sum(self, words: &mut [u64]) {
        // SAFETY: MPI reads and writes at most the slice, and is done with it when the call returns.
        unsafe { sor_mpi_sum(words.as_mut_ptr(), length(words.len())) }
    }

    /// Sends `out` to `peer`, and receives as much from it.
    pub(crate) fn swap(self, peer: u32, out: &[f64], into: &mut [f64]) {
        let len = length(out.len().min(into.len()));
        // SAFETY: as in `sum`, for two slices.
        unsafe { sor_mpi_swap(peer as c_int, out.as_ptr(), into.as_mut_ptr(), len) }
    }

    /// All ranks finish or stop together. One that fails may be alone, with the others waiting for it.
    pub(crate) fn end(self, status: ExitCode) -> ExitCode {
        match (0..=u8::MAX).find(|&code| status == code.into()) {
            Some(0 | 75) => sor_mpi_finalize(),
            code => {
                // On an abort, MPICH's `mpiexec` drops the output that it has not yet passed on.
                std::thread::sleep(Duration::from_secs(1));
                sor_mpi_abort(code.map_or(1, c_int::from));
            }
        }
        status
    }
}

fn length(len: usize) -> c_int {
    len.try_into().expect("no message has 2^31 numbers")
}
