//! The few elements that the page is made of. Each escapes the text that it is given. Pure.

use crate::output::printable;

/// More of one text would only swell the page.
const LONGEST: usize = 300;

/// Text for an element or a quoted attribute.
pub(super) fn escape(text: &str) -> String {
    let mut kept = printable(&String::from_iter(text.chars().take(LONGEST)));
    if text.chars().nth(LONGEST).is_some() {
        kept.push('…');
    }
    [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("\"", "&quot;")]
        .into_iter()
        .fold(kept, |text, (raw, entity)| text.replace(raw, entity))
}

/// Nothing, if `body` is nothing. `body` is HTML.
pub(super) fn section(title: &str, note: Option<String>, body: &str) -> String {
    if body.is_empty() {
        return String::new();
    }
    let note = note.map(|note| format!("<small>{}</small>", escape(&note))).unwrap_or_default();
    format!("<section><h2>{}{note}</h2>\n{body}</section>\n", escape(title))
}

/// A heading is its text and the class of its cells. A row is its class and its texts.
pub(super) fn table<const N: usize>(
    headings: [(&str, &str); N],
    rows: impl IntoIterator<Item = (&'static str, [String; N])>,
) -> String {
    let line = |tag: &str, (class, texts): (&str, [String; N])| {
        let cell = |(text, (_, class)): (&String, (&str, &str))| {
            format!("<{tag} class=\"{class}\">{}</{tag}>", escape(text))
        };
        format!(
            "<tr class=\"{class}\">{}</tr>\n",
            String::from_iter(texts.iter().zip(headings).map(cell))
        )
    };
    let body = String::from_iter(rows.into_iter().map(|row| line("td", row)));
    if body.is_empty() {
        return body;
    }
    let head = line("th", ("", headings.map(|(text, _)| text.to_owned())));
    format!("<div class=\"rows\"><table><thead>{head}</thead><tbody>{body}</tbody></table></div>")
}

/// A figure with its label, and a line beneath it.
pub(super) fn tile(label: &str, figure: &str, note: &str) -> String {
    let [label, figure, note] = [label, figure, note].map(escape);
    format!("<div><span>{label}</span><b>{figure}</b><span>{note}</span></div>")
}

/// Lines to copy.
pub(super) fn listing(label: &str, text: &str) -> String {
    let lines = Vec::from_iter(text.lines().map(escape)).join("\n");
    format!("<div><span>{}</span><pre>{lines}</pre></div>", escape(label))
}
