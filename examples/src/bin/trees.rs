//! Binary trees in a collected arena: one that lives long, and many that are garbage at once.
//! The smaller the heap, the more often the long-lived tree is marked.

use std::process::ExitCode;

use clap::Parser;
use gc_arena::{Collect, Gc, Mutation, Rootable};
use qoe::heap::{Object, Weigh};
use qoe::progress::meter;
use serde::{Deserialize, Serialize};

/// Builds and walks binary trees, in a heap that the policy sizes.
#[derive(Parser)]
struct Args {
    /// The depth of the long-lived tree, of which 18 takes 28 MiB
    #[arg(long, default_value_t = 18, value_parser = clap::value_parser!(u32).range(..=28))]
    depth: u32,
    /// How many short-lived trees to build
    #[arg(long, default_value_t = 100_000)]
    trees: u64,
}

type Tree<'gc> = Gc<'gc, Object<Node<'gc>>>;

#[derive(Collect)]
#[collect(no_drop)]
struct Node<'gc> {
    label: u64,
    children: Option<[Tree<'gc>; 2]>,
}

// A node owns no buffer, so its own size is all that it weighs.
impl Weigh for Node<'_> {}

fn grow<'gc>(mc: &Mutation<'gc>, depth: u32, label: u64) -> Tree<'gc> {
    let child = |side| grow(mc, depth - 1, label.wrapping_mul(2).wrapping_add(side));
    Object::new(mc, Node { label, children: (depth > 0).then(|| [child(0), child(1)]) })
}

fn digest(tree: Tree<'_>) -> u64 {
    let mix = |sum: u64, child: &Tree<'_>| sum.wrapping_mul(31).wrapping_add(digest(*child));
    tree.children.iter().flatten().fold(tree.label, mix)
}

#[derive(Default, Serialize, Deserialize)]
struct State {
    built: u64,
    checksum: u64,
}

fn main() -> ExitCode {
    let args = Args::parse();
    qoe::run(|rt| {
        let (mut state, mut saver) = rt.resume("trees", State::default)?;
        // An arena is not saved, so each start builds the long-lived tree again.
        let mut arena = rt.arena::<Rootable![Tree<'_>]>("trees", |mc| grow(mc, args.depth, 1));
        rt.set_total(args.trees);
        while state.built < args.trees {
            // Collections come between these calls.
            let depth = 8 + 2 * (state.built % 3) as u32;
            let found = arena.mutate(|mc, _| digest(grow(mc, depth, state.built)));
            state.checksum = state.checksum.rotate_left(1) ^ found;
            state.built += 1;
            meter!("trees").tick();
            saver.safepoint(&state)?;
        }
        let survivor = arena.mutate(|_, tree| digest(*tree));
        println!("checksum: {:016x}", state.checksum ^ survivor);
        Ok(())
    })
}
