//! Programs that allocate heavily, which the `allocator` suite times under two allocators.

use std::collections::HashMap;
use std::hint::black_box;

use serde_json::{Value, json};

/// Does the work that the first argument names.
pub(crate) fn run() {
    let result = match std::env::args().nth(1).as_deref() {
        Some("json") => documents(),
        Some("words") => words(),
        Some("trees") => (0..100).map(|_| Tree::grow(14).size()).sum(),
        _ => panic!("name the work: json, words or trees"),
    };
    black_box(result);
}

/// Parses and prints records as untyped JSON.
fn documents() -> usize {
    let record = |n: u32| {
        let position = [0.1, 0.7, 1.3].map(|scale| f64::from(n) * scale);
        json!({ "id": n, "name": format!("sample {n}"), "position": position, "tags": ["raw", "night"] })
    };
    let text = Value::from_iter((0..2000).map(record)).to_string();
    (0..60).map(|_| text.parse::<Value>().expect("it was just printed").to_string().len()).sum()
}

/// Indexes the words of length 8 in a DNA sequence, with a string for each.
fn words() -> usize {
    let mut state = 1_u64;
    let base = |_| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        ['a', 'c', 'g', 't'][(state >> 62) as usize]
    };
    let sequence: String = (0..1_000_000).map(base).collect();
    let mut places: HashMap<String, Vec<usize>> = HashMap::new();
    for start in 0..sequence.len() - 8 {
        places.entry(sequence[start..start + 8].to_uppercase()).or_default().push(start);
    }
    places.len()
}

/// Binary trees, which do nothing but allocate and free: the worst case.
struct Tree(Option<Box<(Tree, Tree)>>);

impl Tree {
    fn grow(depth: u32) -> Self {
        Self(depth.checked_sub(1).map(|below| Box::new((Self::grow(below), Self::grow(below)))))
    }

    fn size(&self) -> usize {
        1 + self.0.as_ref().map_or(0, |pair| pair.0.size() + pair.1.size())
    }
}
