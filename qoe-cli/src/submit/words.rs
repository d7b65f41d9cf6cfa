//! Tells the options of `qoe submit` from those for `sbatch`, which users mix freely. Pure.

use std::ffi::OsString;

use rt_node::slurm::Options;

/// The command line without the options for `sbatch`, and those. `submit` describes our own.
///
/// Clap cannot do this: it does not know which of the options that it does not know take a value.
pub(crate) fn split(
    line: impl IntoIterator<Item = OsString>,
    submit: &clap::Command,
) -> Result<(Vec<OsString>, Options), String> {
    let mut words = line.into_iter().peekable();
    let (mut ours, mut options) = (Vec::from_iter(words.by_ref().take(2)), Options::default());
    while ours.get(1).is_some_and(|it| it == submit.get_name())
        && let Some(word) = words.next_if(|word| word != "--")
    {
        let text = word.to_string_lossy();
        let name = text.strip_prefix("--").and_then(|long| long.split('=').next());
        let own =
            name.and_then(|name| submit.get_arguments().find(|it| it.get_long() == Some(name)));
        if own.is_none() && text.starts_with('-') && !["-", "-h", "--help"].contains(&&*text) {
            options.take(&word, &mut words)?;
            continue;
        }
        let needs_value =
            own.is_some_and(|it| it.get_action().takes_values()) && !text.contains('=');
        ours.push(word);
        ours.extend(words.next_if(|word| needs_value && word != "--"));
    }
    ours.extend(words);
    Ok((ours, options))
}
