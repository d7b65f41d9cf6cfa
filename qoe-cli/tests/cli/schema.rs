use std::collections::BTreeSet;

use rt_policy::Policy;
use serde_json::{Value, json};

use crate::qoe;

/// The steps from the top of a file to a mapping: a key, or `None` for an item of a list.
type Path = Vec<Option<String>>;

/// Collects each mapping that `schema` describes, with its keys, down to nested domains.
fn mappings(root: &Value, schema: &Value, path: &Path, found: &mut Vec<(Path, BTreeSet<String>)>) {
    let mut enter = |schema: &Value, step: Option<&str>| {
        let path = [&path[..], &[step.map(String::from)]].concat();
        mappings(root, schema, &path, found);
    };
    let properties = schema["properties"].as_object();
    properties.into_iter().flatten().for_each(|(key, schema)| enter(schema, Some(key)));
    if let Some(target) = schema["additionalProperties"]["$ref"].as_str().filter(|_| path.len() < 5)
    {
        enter(root.pointer(&target[1..]).unwrap(), Some("name"));
    }
    if let Some(item) = schema.get("items") {
        enter(item, None);
    }
    for choice in schema["anyOf"].as_array().into_iter().flatten() {
        mappings(root, choice, path, found);
    }
    found.extend(properties.map(|keys| (path.clone(), keys.keys().cloned().collect())));
}

/// A file with `key` in the mapping at `path`, and what a rule needs for the parser to get there.
fn file_with(path: &Path, key: &str) -> String {
    let file = path.iter().rev().fold(json!({ key: null }), |inner, step| match step.as_deref() {
        Some("when") => json!({ "when": inner, "do": "log" }),
        Some("do") => json!({ "when": { "domain": "name", "above": 1 }, "do": inner }),
        Some(step) => json!({ step: inner }),
        None => json!([inner]),
    });
    file.to_string()
}

#[test]
fn the_schema_and_the_parser_agree_on_the_keys() {
    let schema: Value = serde_json::from_str(&qoe(&["check", "--schema"]).stdout).unwrap();
    let mut found = Vec::new();
    mappings(&schema, &schema, &Path::new(), &mut found);
    let mut every_key: BTreeSet<&str> =
        found.iter().flat_map(|(_, keys)| keys).map(String::as_str).collect();
    assert!(every_key.is_superset(&["rules", "samples", "suspend", "average_over"].into()));
    every_key.extend(["cpu", "heap", "shrink_heap", "migrate"]);

    for (path, keys) in &found {
        for key in &every_key {
            let file = file_with(path, key);
            let is_refused = Policy::parse("probe", &file)
                .is_err_and(|error| error.cause().contains("unknown key"));
            assert_eq!(keys.contains(*key), !is_refused, "{file}");
        }
    }
}
