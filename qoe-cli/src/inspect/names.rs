//! Turns a program's names into file names that are safe and distinct: [`Names`].

use std::collections::HashMap;

/// File systems allow 255 bytes, which leaves room for a number and an extension.
const LONGEST_STEM: usize = 200;

/// How often each name has been given out, in lower case, since some file systems ignore case.
#[derive(Default)]
pub(super) struct Names(HashMap<String, u64>);

impl Names {
    /// The words of `text` joined by dots, as in `main.fields.2.npy`, and `~2` from a second use on.
    pub(super) fn next(&mut self, text: &str, extension: &str) -> String {
        let text = text.replace(' ', "_");
        let words = text.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '-');
        let stem = words.filter(|word| !word.is_empty()).collect::<Vec<&str>>().join(".");
        // A leading dash would read as an option.
        let stem = stem.trim_start_matches(['-', '.']);
        let stem = if stem.is_empty() {
            "unnamed"
        } else {
            &stem[..stem.floor_char_boundary(LONGEST_STEM)]
        };
        let uses = self.0.entry(format!("{stem}.{extension}").to_lowercase()).or_default();
        *uses += 1;
        // No stem has a `~`, so a numbered name cannot meet another.
        if *uses == 1 {
            format!("{stem}.{extension}")
        } else {
            format!("{stem}~{uses}.{extension}")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_in_their_folder_and_apart() {
        let mut names = Names::default();
        for (text, expected) in [
            (r#"main.fields["wind speed"][2]"#, "main.fields.wind_speed.2.npy"),
            ("../../a/b", "a.b.npy"),
            ("A\0B", "A.B~2.npy"),
            ("a.b~2", "a.b.2.npy"),
            ("-.-rf", "rf.npy"),
            ("", "unnamed.npy"),
            ("/", "unnamed~2.npy"),
            ("größe", "größe.npy"),
            (&"語".repeat(300), &format!("{}.npy", "語".repeat(66))),
            (&"語".repeat(301), &format!("{}~2.npy", "語".repeat(66))),
        ] {
            assert_eq!(names.next(text, "npy"), expected);
        }
    }
}
