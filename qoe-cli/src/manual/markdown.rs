//! The little of Markdown that the manual uses: [`Page`].

use std::fs;

use super::checkout;

pub(super) struct Page {
    /// From the top of the checkout.
    pub(super) path: String,
    /// All that is outside the blocks.
    pub(super) prose: String,
    pub(super) blocks: Vec<Block>,
}

pub(super) struct Block {
    pub(super) line: usize,
    /// What follows the opening fence, or `indented` if there is no fence.
    pub(super) kind: String,
    pub(super) text: String,
}

impl Page {
    pub(super) fn all() -> Vec<Self> {
        let within = |folder: &'static str| {
            let entries = fs::read_dir(checkout().join(folder)).unwrap();
            entries.map(move |it| format!("{folder}/{}", it.unwrap().file_name().display()))
        };
        let mut paths = Vec::from_iter(["docs", "docs/planning"].into_iter().flat_map(within));
        paths.retain(|path| path.ends_with(".md"));
        paths.push("README.md".to_owned());
        paths.sort();
        paths.iter().map(|path| Self::read(path)).collect()
    }

    pub(super) fn read(path: &str) -> Self {
        Self::parse(path, &fs::read_to_string(checkout().join(path)).unwrap())
    }

    pub(super) fn parse(path: &str, text: &str) -> Self {
        let (mut prose, mut blocks) = (String::new(), Vec::new());
        let mut lines = (1..).zip(text.lines());
        while let Some((line, text)) = lines.next() {
            let fence = ["```", "~~~"].into_iter().find(|it| text.trim_start().starts_with(it));
            if let Some(fence) = fence {
                let inside = lines.by_ref().take_while(|(_, text)| text.trim() != fence);
                let kind = text.trim()[fence.len()..].to_owned();
                let text = inside.flat_map(|(_, text)| [text, "\n"]).collect();
                blocks.push(Block { line, kind, text });
            } else if text.starts_with("    ") && prose.ends_with("\n\n") {
                blocks.push(Block { line, kind: "indented".to_owned(), text: text.to_owned() });
            } else {
                prose.extend([text, "\n"]);
            }
        }
        Self { path: path.to_owned(), prose, blocks }
    }

    /// What each heading is called in a link, as on GitHub.
    pub(super) fn anchors(&self) -> impl Iterator<Item = String> {
        self.prose.lines().filter(|line| line.starts_with('#')).map(|heading| {
            let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
            words.chars().filter(|it| it.is_alphanumeric() || "-_".contains(*it)).collect()
        })
    }
}

/// The targets of links and pictures.
pub(super) fn links(prose: &str) -> impl Iterator<Item = &str> {
    prose.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0))
}

/// What stands between backticks.
pub(super) fn spans(prose: &str) -> impl Iterator<Item = &str> {
    prose.split('`').skip(1).step_by(2)
}

/// The names, keys and options in the spans.
pub(super) fn names(prose: &str) -> impl Iterator<Item = &str> {
    spans(prose).flat_map(|span| span.split(|it: char| !it.is_alphanumeric() && !"-_".contains(it)))
}
