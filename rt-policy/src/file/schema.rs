//! The JSON Schema of the file, from the same tables of keys that the parser uses.

use std::collections::BTreeMap;

use schemars::{Schema, json_schema};

use super::keys::{Key, Shape};

/// The schemas of the kinds of domain, which refer to themselves.
type Definitions = BTreeMap<&'static str, Schema>;

/// The schema, in draft 7 because editors support that best, of a file with `keys`.
pub fn json_schema(title: &str, keys: &[Key]) -> String {
    let mut definitions = Definitions::new();
    let mut root = mapping(keys, &mut definitions);
    root.insert("$schema".into(), schemars::consts::meta_schemas::DRAFT07.into());
    root.insert("title".into(), title.into());
    root.insert("definitions".into(), definitions.into_iter().collect());
    format!("{:#}", root.as_value())
}

fn mapping(keys: &[Key], definitions: &mut Definitions) -> Schema {
    let mut properties = BTreeMap::new();
    for key in keys {
        let mut schema = of(key.shape, definitions);
        schema.insert("description".into(), key.about.into());
        properties.insert(key.name, schema);
    }
    let mut schema = json_schema!({
        "type": ["object", "null"],
        "properties": properties,
        "additionalProperties": false,
    });
    let required: Vec<&str> = keys.iter().filter(|key| key.required).map(|key| key.name).collect();
    if !required.is_empty() {
        schema.insert("type".into(), "object".into());
        schema.insert("required".into(), required.into());
    }
    schema
}

fn of(shape: Shape, definitions: &mut Definitions) -> Schema {
    match shape {
        Shape::Text(example) => json_schema!({ "type": "string", "examples": [example] }),
        Shape::Count(least) => json_schema!({ "type": "integer", "minimum": least }),
        Shape::CountOrText(example) => {
            json_schema!({ "type": ["integer", "string"], "minimum": 0, "examples": [example] })
        }
        Shape::Number => json_schema!({ "type": "number" }),
        Shape::Flag => json_schema!({ "type": "boolean" }),
        // The list is for completion, and the pattern admits the other letter cases.
        Shape::Word(words) => json_schema!({
            "anyOf": [{ "enum": words() }, { "type": "string", "pattern": any_case(&words()) }],
        }),
        Shape::Map(keys) => mapping(keys, definitions),
        Shape::Named(label, keys) => {
            if !definitions.contains_key(label) {
                // A stand-in ends the recursion of a kind that contains itself.
                definitions.insert(label, true.into());
                let schema = mapping(keys(), definitions);
                definitions.insert(label, schema);
            }
            json_schema!({
                "type": ["object", "null"],
                "additionalProperties": { "$ref": format!("#/definitions/{label}") },
            })
        }
        Shape::Values(value) => json_schema!({
            "type": ["object", "null"],
            "additionalProperties": of(*value, definitions),
        }),
        Shape::List(item) => {
            json_schema!({ "type": ["array", "null"], "items": of(*item, definitions) })
        }
        Shape::AnyOf(shapes) => {
            let choices: Vec<Schema> = shapes.iter().map(|shape| of(*shape, definitions)).collect();
            json_schema!({ "anyOf": choices })
        }
    }
}

fn any_case(words: &[&str]) -> String {
    let either = |c: char| format!("[{c}{}]", c.to_ascii_uppercase());
    let words: Vec<String> = words.iter().map(|word| word.chars().map(either).collect()).collect();
    format!("^({})$", words.join("|"))
}
