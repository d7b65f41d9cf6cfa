//! The two recursions over the tree of calls, from its leaves up, each in one pass.
//!
//! They say only which parts follow each other and which are alternatives. [`Choices`] keeps the
//! fastest alternative, or all that are worth their price.

use super::choices::Choices;
use super::tree::Tree;
use super::{Method, Program, Stage};

/// A stage with all that it calls, given where the stage itself runs.
struct Subtree<P> {
    local: P,
    remote: P,
}

pub(super) fn solve<C: Choices>(
    program: &Program,
    method: Method,
    cores: u32,
    choices: &mut C,
) -> C::Plans {
    let Tree { order, called_from } = Tree::of(&program.stages);
    let count = order.len();
    // The subtree at `order[n]` is at `count - 1 - n`.
    let mut solved: Vec<Subtree<C::Plans>> = Vec::with_capacity(count);
    let mut with_calls = |own: Subtree<C::Plans>, from: usize, to: usize, choices: &mut C| {
        let called = (from..to).map(|n| (&program.stages[order[n]], &solved[count - 1 - n]));
        let whole = match method {
            Method::Exact => any_calls(own, called, choices),
            Method::MinOffload => one_run(own, called, choices),
        };
        solved.push(whole);
    };
    for (n, &index) in order.iter().enumerate().rev() {
        let stage = &program.stages[index];
        let remote = match stage.remote_on(cores) {
            Some(seconds) => choices.remote(index, seconds, seconds * f64::from(cores)),
            None => C::none(),
        };
        let own = Subtree { local: C::wait(stage.local.as_secs_f64()), remote };
        with_calls(own, called_from[n], called_from[n + 1], choices);
    }
    let workstation = Subtree { local: C::wait(0.0), remote: C::none() };
    with_calls(workstation, 0, called_from[0], choices);
    solved.pop().expect("the workstation's is the last").local
}

/// Each call stays beside its caller, or crosses and pays for both of its transfers.
fn any_calls<'a, C: Choices>(
    mut own: Subtree<C::Plans>,
    called: impl Iterator<Item = (&'a Stage, &'a Subtree<C::Plans>)>,
    choices: &mut C,
) -> Subtree<C::Plans>
where
    C::Plans: 'a,
{
    for (stage, Subtree { local, remote }) in called {
        let crossing = stage.input.as_secs_f64() + stage.output.as_secs_f64();
        let from_here = choices.either(local, &C::delayed(remote, crossing));
        let from_there = choices.either(remote, &C::delayed(local, crossing));
        own.local = choices.then(&own.local, &from_here);
        own.remote = choices.then(&own.remote, &from_there);
    }
    own
}

/// MinOffload. The calls so far all come before the remote run, or end inside it, or after it.
fn one_run<'a, C: Choices>(
    own: Subtree<C::Plans>,
    called: impl Iterator<Item = (&'a Stage, &'a Subtree<C::Plans>)>,
    choices: &mut C,
) -> Subtree<C::Plans>
where
    C::Plans: 'a,
{
    let (mut before, mut inside, mut after) = (own.local, C::none(), C::none());
    let mut whole = own.remote;
    for (stage, Subtree { local, remote }) in called {
        inside = choices.either(&inside, &C::delayed(&before, stage.input.as_secs_f64()));
        inside = choices.then(&inside, remote);
        after = choices.then(&after, local);
        after = choices.either(&after, &C::delayed(&inside, stage.output.as_secs_f64()));
        before = choices.then(&before, local);
        whole = choices.then(&whole, remote);
    }
    Subtree { local: choices.either(&before, &after), remote: whole }
}
