//! Text to [`Node`]s, within bounds, with the parser's errors in the user's terms.

use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{Error, MessageFormatter, NonFiniteFloatPolicy, UserMessageFormatter};

use super::node::{Node, place};
use crate::Policy;
use crate::error::{Fault, Parsed, quoted};

const MAX_DEPTH: usize = 64;
/// Keys and values, counted with the aliases expanded.
const MAX_NODES: usize = 200_000;

pub(crate) fn load(text: &str) -> Parsed<Node> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_NODES,
            max_total_scalar_bytes: 2 * Policy::MAX_BYTES,
            max_recorded_anchor_events: MAX_NODES,
            // One anchor for the terms of many domains is a fair use; the totals bound it.
            enforce_alias_anchor_ratio: false,
        },
        emit_comments: false,
        strict_booleans: true,
        reject_unsupported_tags: true,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        with_snippet: false,
    };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| {
        let place = error.location().and_then(place);
        explain(error.original_error()).at(place)
    })
}

fn explain(error: &Error) -> Fault {
    let too_deep = || {
        Fault::new(format!("the policy is nested deeper than {MAX_DEPTH} levels"), "nest it less")
    };
    match error {
        Error::DuplicateMappingKey { key, .. } => Fault::new(
            format!("duplicate key {}", quoted(key.as_deref().unwrap_or_default())),
            "merge the two entries, or remove one",
        ),
        Error::MultipleDocuments { .. } => Fault::new(
            "the file holds more than one YAML document",
            "remove the `---` line, or keep one policy in each file",
        ),
        Error::Budget { breach: BudgetBreach::Depth { .. }, .. }
        | Error::AliasReplayStackDepthExceeded { .. } => too_deep(),
        Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } => Fault::new(
            "the policy is too large with its aliases expanded",
            format!("use fewer aliases, and keep it under {MAX_NODES} keys and values"),
        ),
        _ => {
            let message = UserMessageFormatter.format_message(error);
            if message.contains("recursion limit") {
                return too_deep();
            }
            let remedy = if message.contains("tab") {
                "indent with spaces: YAML does not allow tabs there"
            } else {
                "check the indentation, brackets and quotes, and that a space follows each colon"
            };
            Fault::new(format!("this is not valid YAML: {message}"), remedy)
        }
    }
}
