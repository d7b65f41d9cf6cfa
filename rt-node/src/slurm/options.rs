//! The options for `sbatch`, as a user types them: [`Options`]. Pure.

use std::ffi::{OsStr, OsString};
use std::iter::Peekable;
use std::os::unix::ffi::OsStrExt;

/// Each short option of `sbatch`, and its long name.
const SHORT: &str = "A account,a array,B extra-node-info,b begin,C constraint,c cpus-per-task,D chdir,\
    d dependency,e error,F nodefile,G gpus,H hold,i input,J job-name,k no-kill,L licenses,M clusters,\
    m distribution,N nodes,n ntasks,O overcommit,o output,p partition,Q quiet,q qos,S core-spec,\
    s oversubscribe,t time,v verbose,V version,W wait,w nodelist,x exclude";

/// These take no value, or take one only after `=`. Any other takes the next word, also one that a
/// later Slurm has added, unless that word is an option.
const BARE: &str = "consolidate-segments contiguous exclusive get-user-env hold ignore-pbs nice no-kill \
    no-requeue oom-kill-step overcommit oversubscribe parsable propagate quiet reboot requeue resv-ports \
    spread-job spread-segments stepmgr test-only usage use-min-nodes verbose version wait";

/// Those with a value that we look for. `sbatch` takes any unambiguous beginning of a name.
const SOUGHT: &str = "array chdir clusters comment cpus-per-gpu cpus-per-task error job-name mem \
    mem-per-cpu mem-per-gpu open-mode output signal wrap";

/// Others with a value, which begin as one of the above does.
const ALIKE: &str = "constraint container exclude profile reservation";

/// Options by their long names. As for `sbatch`, the last of a name holds.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Options(pub(super) Vec<(String, Option<OsString>)>);

fn is_bare(name: &str) -> bool {
    BARE.split_whitespace().any(|bare| bare == name)
}

fn complete(name: &str) -> &str {
    let known = || [BARE, SOUGHT, ALIKE].into_iter().flat_map(str::split_whitespace);
    match Vec::from_iter(known().filter(|it| it.starts_with(name)))[..] {
        [only] if name.len() >= 3 => only,
        _ => name,
    }
}

impl Options {
    /// Takes the option in `word`, or several short ones, and from `rest` a value that belongs to it.
    ///
    /// # Errors
    /// A message for the user, if `sbatch` has no such short option.
    pub fn take(
        &mut self,
        word: &OsStr,
        rest: &mut Peekable<impl Iterator<Item = OsString>>,
    ) -> Result<(), String> {
        let owned = |bytes: &[u8]| OsStr::from_bytes(bytes).to_owned();
        let next = || rest.next_if(|word| !word.as_bytes().starts_with(b"-"));
        if let Some(long) = word.as_bytes().strip_prefix(b"--") {
            let mut parts = long.splitn(2, |&byte| byte == b'=');
            let name = String::from_utf8_lossy(parts.next().unwrap_or_default());
            let name = complete(&name);
            let value = parts.next().map(owned).or_else(|| (!is_bare(name)).then(next).flatten());
            self.0.push((name.to_owned(), value));
            return Ok(());
        }
        let mut letters = word.as_bytes().get(1..).unwrap_or_default();
        while let Some((&letter, after)) = letters.split_first() {
            let entry = SHORT.split(',').find(|entry| entry.as_bytes()[0] == letter);
            let name = entry.map(|entry| &entry[2..]).ok_or_else(|| {
                format!(
                    "neither `qoe submit` nor `sbatch` has the option {word:?}\n  help: put `--` \
                     before the program and its arguments"
                )
            })?;
            if !is_bare(name) {
                let value = Some(owned(after)).filter(|it| !it.is_empty()).or_else(next);
                self.0.push((name.to_owned(), value));
                break;
            }
            self.0.push((name.to_owned(), None));
            letters = after;
        }
        Ok(())
    }

    /// Whether the option of this long `name` is given.
    pub fn has(&self, name: &str) -> bool {
        self.0.iter().any(|(given, _)| given == name)
    }

    pub(super) fn value(&self, name: &str) -> Option<&OsStr> {
        self.0.iter().rfind(|(given, _)| given == name)?.1.as_deref()
    }

    /// Adds those of a `script` that these do not overrule, and gives their names.
    pub(super) fn fall_back_on(&mut self, mut script: Self) -> Vec<String> {
        let is_requeue = |name: &str| name == "requeue" || name == "no-requeue";
        let sets_requeue = self.0.iter().any(|(name, _)| is_requeue(name));
        script.0.retain(|(name, _)| !(self.has(name) || sets_requeue && is_requeue(name)));
        let names = script.0.iter().map(|(name, _)| name.clone()).collect();
        self.0.splice(..0, script.0);
        names
    }

    pub(super) fn remove(&mut self, name: &str) {
        self.0.retain(|(given, _)| given != name);
    }

    /// Adds an option, unless the user has given it or one of its `rivals`.
    pub(super) fn suggest(&mut self, name: &str, value: impl Into<OsString>, rivals: &[&str]) {
        if !self.has(name) && !rivals.iter().any(|rival| self.has(rival)) {
            self.0.push((name.to_owned(), Some(value.into())));
        }
    }

    /// Each as one word, such as `--time=5`.
    pub(super) fn words(&self) -> impl Iterator<Item = OsString> {
        self.0.iter().map(|(name, value)| {
            let mut word = OsString::from(format!("--{name}"));
            word.extend(value.iter().flat_map(|value| [OsStr::new("="), value]));
            word
        })
    }

    /// Why one of them cannot be passed on.
    pub(super) fn refusal(&self) -> Option<String> {
        let refused = [
            ("wrap", "qoe writes the script", "put the command after `--`"),
            ("signal", "qoe times the stop itself", "give --margin for a time of your own"),
            ("clusters", "qoe could not follow the job", "submit from that cluster's login node"),
        ];
        let (name, cause, remedy) = refused.into_iter().find(|(name, ..)| self.has(name))?;
        Some(format!("--{name} is not passed on to sbatch: {cause}\n  help: {remedy}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Result<String, String> {
        let (mut options, mut others) = (Options::default(), Vec::new());
        let mut words = line.split(' ').map(OsString::from).peekable();
        while let Some(word) = words.next() {
            match word.as_bytes() {
                [b'-', ..] => options.take(&word, &mut words)?,
                _ => others.push(word),
            }
        }
        let all = Vec::from_iter(options.words().chain(others));
        Ok(all.join(OsStr::new(" ")).into_string().unwrap())
    }

    #[test]
    fn each_spelling_becomes_one_long_word_and_the_jobs_file_is_no_value() {
        for (typed, meant) in [
            ("-n 2 -t5 -Hp low", "--ntasks=2 --time=5 --hold --partition=low"),
            ("--mem 1G --arr=1-3 --out a=b", "--mem=1G --array=1-3 --output=a=b"),
            ("--exclusive jobs.yaml --exclusive=user", "--exclusive --exclusive=user jobs.yaml"),
            ("--res mine --cont x --excl n1", "--res=mine --cont=x --excl=n1"),
            ("--wait jobs.yaml --time 5", "--wait --time=5 jobs.yaml"),
            ("--new-flag --new-key 1 --exclude n1", "--new-flag --new-key=1 --exclude=n1"),
        ] {
            assert_eq!(read(typed).unwrap(), meant);
        }
        assert!(read("-z").unwrap_err().contains("`--`"));
    }
}
