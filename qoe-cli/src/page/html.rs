//! The few elements that a page is made of. Pure.
//!
//! maud escapes all text. What comes from a user also goes through [`tidy`].

use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::output::printable;

/// More of one text would only swell the page.
const LONGEST: usize = 300;

/// A page fetches nothing and runs nothing, whatever text has got into it.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

/// A whole page. `when` ends the sentence that says what wrote it.
pub(crate) fn document(title: &str, body: Markup, when: &str) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (tidy(title)) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                (body)
                footer { "Written by qoe " (env!("CARGO_PKG_VERSION")) (when) "." }
            }
        }
    };
    page.into_string() + "\n"
}

/// `text` cut to a readable length, with its control characters made visible.
pub(crate) fn tidy(text: &str) -> String {
    let mut kept = printable(String::from_iter(text.chars().take(LONGEST)));
    if text.chars().nth(LONGEST).is_some() {
        kept.push('…');
    }
    kept
}

/// The `parts`, one after the other.
pub(crate) fn join(parts: impl IntoIterator<Item = Markup>) -> Markup {
    html! { @for part in parts { (part) } }
}

/// Nothing, if `body` is nothing.
pub(crate) fn section(title: &str, note: Option<String>, body: Markup) -> Markup {
    html! {
        @if !body.0.is_empty() {
            section {
                h2 { (tidy(title)) @if let Some(note) = note { small { (note) } } }
                (body)
            }
        }
    }
}

/// A heading is its text and the class of its cells. A row is its class and its texts.
pub(crate) fn table<'a>(
    headings: impl AsRef<[(&'a str, &'a str)]>,
    rows: impl IntoIterator<Item = (&'static str, impl AsRef<[String]>)>,
) -> Markup {
    let (headings, mut rows) = (headings.as_ref(), rows.into_iter().peekable());
    html! {
        @if rows.peek().is_some() {
            div.rows { table {
                thead { tr { @for (text, class) in headings { th class=(class) { (tidy(text)) } } } }
                tbody {
                    @for (class, row) in rows {
                        tr class=(class) {
                            @for (text, (_, class)) in row.as_ref().iter().zip(headings) {
                                td class=(class) { (tidy(text)) }
                            }
                        }
                    }
                }
            } }
        }
    }
}

/// A figure with its label, and a line beneath it.
pub(crate) fn tile(label: &str, figure: &str, note: &str) -> Markup {
    html! { div { span { (label) } b { (tidy(figure)) } span { (tidy(note)) } } }
}

/// Lines to copy.
pub(crate) fn listing(label: &str, text: &str) -> Markup {
    let lines = Vec::from_iter(text.lines().map(tidy)).join("\n");
    html! { div { span { (label) } pre { (lines) } } }
}
