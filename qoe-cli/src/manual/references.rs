//! The manual's links lead somewhere, and its references name what the product has.

use std::collections::BTreeSet;
use std::path::Path;

use clap::{Command, CommandFactory};
use serde_json::Value;

use super::markdown::{Page, links, names, spans};
use super::{Desk, assert_none, checkout};
use crate::Cli;

#[test]
fn links_resolve_and_the_readme_has_one_to_each_page() {
    let (pages, readme) = (Page::all(), Page::read("README.md"));
    let mut faults = Vec::new();
    for page in &pages {
        for link in links(&page.prose).filter(|link| !link.starts_with("https://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let path = match file {
                "" => page.path.clone(),
                _ => Path::new(&page.path).with_file_name(file).display().to_string(),
            };
            let resolves = checkout().join(&path).exists()
                && (anchor.is_empty() || Page::read(&path).anchors().any(|it| it == anchor));
            faults.extend((!resolves).then(|| format!("{}: {link} leads nowhere", page.path)));
        }
        if page.path != readme.path && !links(&readme.prose).any(|link| link == page.path) {
            faults.push(format!("the README has no link to {}", page.path));
        }
    }
    assert_none(faults);
}

#[test]
fn the_reference_has_each_command_with_just_its_options() {
    let prose = Page::read("docs/command.md").prose;
    let section = |name: &str| {
        let (_, rest) = prose.split_once(&format!("\n## `{name}`\n"))?;
        rest.split("\n## ").next()
    };
    let mut faults = Vec::new();
    for (name, command) in leaves("qoe", &Cli::command()) {
        let Some(text) = section(&name) else {
            faults.push(format!("`{name}` has no section"));
            continue;
        };
        let lender =
            text.split("options of [`").nth(1).and_then(|it| section(it.split('`').next()?));
        let named = BTreeSet::from_iter(names(text).chain(names(lender.unwrap_or_default())));
        for option in
            options(&command).iter().filter(|it| *it != "--json" && !named.contains(&***it))
        {
            faults.push(format!("`{name}` has {option}, and its section does not say so"));
        }
        for option in names(text).filter(|word| is_foreign(word, &command)) {
            faults.push(format!("`{name}` has no {option}"));
        }
    }
    assert_none(faults);
}

#[test]
fn commands_and_options_within_sentences_exist() {
    let (qoe, mut faults) = (Cli::command(), Vec::new());
    for page in Page::all() {
        let is_a_command = |span: &&str| span.starts_with("qoe ") && !span.starts_with("qoe = ");
        for span in spans(&page.prose).filter(is_a_command) {
            let mut command = &qoe;
            let mut words = span.split_whitespace().skip(1).take_while(|word| *word != "--");
            let is_right = words.all(|word| {
                if command.has_subcommands() && word.starts_with(char::is_alphabetic) {
                    return command.find_subcommand(word).map(|it| command = it).is_some();
                }
                !is_foreign(word.split('=').next().unwrap(), command)
            });
            faults.extend((!is_right).then(|| format!("{}: there is no `{span}`", page.path)));
        }
    }
    assert_none(faults);
}

#[test]
fn the_references_have_each_key_of_the_schemas() {
    let Some(desk) = Desk::new() else { return };
    let mut faults = Vec::new();
    let kinds = [
        ("policy", "policy"),
        ("jobs", "jobs-file"),
        ("recipe", "recipes"),
        ("scenario", "planning/scenarios"),
    ];
    for (kind, path) in kinds {
        // A job may hold a whole policy, and a whole recipe.
        let others = if kind == "jobs" { &["policy", "recipes"][..] } else { &[] };
        let pages =
            others.iter().chain([&path]).map(|it| Page::read(&format!("docs/{it}.md")).prose);
        let prose = String::from_iter(pages);
        let named = BTreeSet::from_iter(names(&prose));
        let schema = desk.json(&["check", "--schema", kind]).unwrap();
        let keys = keys(&schema);
        assert!(keys.len() > 10, "{schema}");
        faults.extend(keys.difference(&named).map(|key| format!("docs/{path}.md lacks `{key}`")));
    }
    assert_none(faults);
}

/// The commands that users can run, by their whole names.
fn leaves(name: &str, command: &Command) -> Vec<(String, Command)> {
    if !command.has_subcommands() {
        return vec![(name.to_owned(), command.clone())];
    }
    let shown = command.get_subcommands().filter(|it| !it.is_hide_set());
    shown.flat_map(|it| leaves(&format!("{name} {}", it.get_name()), it)).collect()
}

fn options(command: &Command) -> Vec<String> {
    let shown = command.get_arguments().filter(|it| !it.is_hide_set());
    let spellings = shown.flat_map(|it| {
        [it.get_long().map(|it| format!("--{it}")), it.get_short().map(|it| format!("-{it}"))]
    });
    spellings.flatten().collect()
}

/// Whether this is an option that the command would refuse. `qoe submit` passes those on to `sbatch`.
fn is_foreign(word: &str, command: &Command) -> bool {
    word.starts_with("--")
        && !["--", "--help", "--version"].contains(&word)
        && command.get_name() != "submit"
        && !options(command).iter().any(|option| option == word)
}

fn keys(schema: &Value) -> BTreeSet<&str> {
    match schema {
        Value::Array(items) => items.iter().flat_map(keys).collect(),
        Value::Object(fields) => {
            let own = schema["properties"].as_object().into_iter().flat_map(|it| it.keys());
            own.map(String::as_str).chain(fields.values().flat_map(keys)).collect()
        }
        _ => BTreeSet::new(),
    }
}
