//! Reads the `#SBATCH` lines of a user's batch script as `sbatch` does. Pure.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use super::Options;

/// The options in the lines before the script's first command.
///
/// # Errors
/// A message that names the line.
pub(super) fn options(script: &[u8]) -> Result<Options, String> {
    let (mut options, mut words) = (Options::default(), Vec::new());
    for (number, line) in (1..).zip(heading(script)) {
        let Some(rest) = line.strip_prefix(b"#SBATCH").or_else(|| line.strip_prefix(b"#SLURM"))
        else {
            continue;
        };
        let found =
            split(rest).ok_or_else(|| format!("line {number} has a quote that is not closed"))?;
        words.extend(found.into_iter().map(|word| (number, word)));
    }
    // A value may stand on the line after its option.
    let mut rest = words.iter().map(|(_, word)| word.clone()).peekable();
    while let Some(word) = rest.next() {
        let (number, _) = words[words.len() - rest.len() - 1];
        if word.eq_ignore_ascii_case("hetjob") || word.eq_ignore_ascii_case("packjob") {
            return Err(format!(
                "line {number} asks for a heterogeneous job, which qoe cannot attend\n  help: give that to sbatch"
            ));
        }
        if !word.as_encoded_bytes().starts_with(b"-") || options.take(&word, &mut rest).is_err() {
            return Err(format!("line {number} has {word:?}, which is no option of sbatch"));
        }
    }
    Ok(options)
}

/// The first line that asks another batch system for something. `sbatch` translates those, and we do not.
pub(super) fn of_another_system(script: &[u8]) -> Option<usize> {
    let is_foreign = |line: &[u8]| line.starts_with(b"#PBS") || line.starts_with(b"#BSUB");
    heading(script).position(is_foreign).map(|index| index + 1)
}

fn heading(script: &[u8]) -> impl Iterator<Item = &[u8]> {
    let is_no_command = |line: &&[u8]| line.trim_ascii_start().first().is_none_or(|&it| it == b'#');
    script.split(|&byte| byte == b'\n').take_while(is_no_command)
}

/// Unlike a shell, `sbatch` ends a line at a `#` within a word, and heeds a backslash within any quotes,
/// but not before a space.
fn split(line: &[u8]) -> Option<Vec<OsString>> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<Vec<u8>>, None);
    let mut bytes = line.iter().copied().peekable();
    while let Some(byte) = bytes.next() {
        match (byte, quote) {
            (b'\\', _) => {
                let escaped = bytes.next_if(|next| quote.is_some() || !next.is_ascii_whitespace());
                word.get_or_insert_default().extend(escaped);
            }
            (_, Some(open)) if byte == open => quote = None,
            (b'"' | b'\'', None) => {
                quote = Some(byte);
                word.get_or_insert_default();
            }
            (b'#', None) => break,
            (_, None) if byte.is_ascii_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(byte),
        }
    }
    quote.is_none().then(|| words.into_iter().chain(word).map(OsString::from_vec).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(script: &str) -> Result<String, String> {
        let found = options(script.as_bytes())?;
        let words = found.words().map(|word| word.into_string().unwrap());
        Ok(Vec::from_iter(words).join("|"))
    }

    #[test]
    fn only_the_lines_before_the_first_command_count() {
        let script = "#!/bin/bash\n\n  # why\n#SBATCH -t 5 --mem=1G # hours\n##SBATCH -H\n #SBATCH -H\n\
                      #SBATCH\t-J \"a #b\" -o x' 'y#z\nmodule load gcc\n#SBATCH -H\n";
        assert_eq!(read(script).unwrap(), "--time=5|--mem=1G|--job-name=a #b|--output=x y");
    }

    #[test]
    fn a_mistake_is_named_by_its_line() {
        for line in ["-J 'a", "time=5", "--time = 5", "-z", "hetjob"] {
            let error = read(&format!("#!/bin/sh\n#SBATCH -H\n#SBATCH {line}\n")).unwrap_err();
            assert!(error.starts_with("line 3 "), "{error}");
        }
    }
}
