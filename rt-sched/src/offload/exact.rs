//! The fastest plan when each call that crosses pays for itself.
//!
//! Only the difference between a subtree's two times decides anything. A call can always cross, so
//! it changes its caller's difference by no more than the time of crossing. That makes the
//! recursion one sum for each stage on the way up, and one comparison on the way down.

use std::time::Duration;

use super::{Plan, Program};

/// In nanoseconds, which take no division to get.
#[derive(Clone, Copy)]
struct Times {
    /// The stage's own, here and there.
    own: [f64; 2],
    crossing: f64,
    /// How much longer it takes, with all that it calls, if it runs there.
    penalty: f64,
}

fn nanos(time: Duration) -> f64 {
    // A signed number converts in one instruction.
    time.as_secs().min(i64::MAX as u64) as i64 as f64 * 1e9 + f64::from(time.subsec_nanos())
}

pub(super) fn fastest(program: &Program, cores: u32) -> Plan {
    let Program { stages, order } = program;
    let mut times = Vec::from_iter(stages.iter().map(|stage| {
        let remote = stage.remote.map_or(f64::INFINITY, nanos) / stage.speed_on(cores);
        let own = [nanos(stage.local), remote];
        let crossing = nanos(stage.input) + nanos(stage.output);
        Times { own, crossing, penalty: own[1] - own[0] }
    }));
    for &index in order.iter().rev() {
        if let Some(caller) = stages[index].caller {
            let Times { crossing, penalty, .. } = times[index];
            times[caller].penalty += penalty.clamp(-crossing, crossing);
        }
    }

    // Indexing by the place, rather than branching on it, spares the processor a guess.
    let (mut remote, mut spent, mut sending) = (vec![false; stages.len()], [0.0; 2], 0.0);
    for &index in order {
        let Times { own, crossing, penalty } = &times[index];
        let is_called_there = stages[index].caller.is_some_and(|caller| remote[caller]);
        let leaves = *penalty < if is_called_there { *crossing } else { -crossing };
        remote[index] = leaves;
        spent[usize::from(leaves)] += own[usize::from(leaves)];
        sending += crossing * f64::from(leaves != is_called_there);
    }
    let (time, core_time) = (spent[0] + spent[1] + sending, spent[1] * f64::from(cores));
    Plan::new(remote, cores, time / 1e9, core_time / 1e9)
}
