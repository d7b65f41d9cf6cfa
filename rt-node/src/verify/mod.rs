//! Shows whether a program resumes to the same results: [`Verifier`].
//!
//! It runs the program undisturbed, and then through stops and kills at random moments, all in a copy of
//! its folder. What differs between undisturbed runs, such as a timing, is left out of the comparison.

mod by_recipe;
mod compare;
#[doc(hidden)]
pub mod fuzzing;
mod input;
mod inquiry;
mod mirror;
mod processes;
mod redirect;
mod report;
mod runner;
mod save_watch;
mod trial;

use std::ffi::OsString;
use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use glob::Pattern;
use rt_policy::{CheckpointMode, Policy};

use self::by_recipe::UnderRecipe;
use self::input::Input;
use self::inquiry::Inquiry;
use self::mirror::Mirror;
pub use self::report::{
    Difference, Doubt, Failed, Fault, Interruption, LeftOut, Outcome, Part, Record, Report,
    Symptom, Trial, Verdict,
};
use self::runner::Runner;
use crate::Error;
use crate::recipe::Choice;

/// A command, and how it is to be verified.
#[derive(Clone, Debug)]
pub struct Verifier {
    words: Vec<OsString>,
    /// The working directory of the command, which is copied. By default it is this process's.
    pub folder: PathBuf,
    /// Patterns for the files that are results. If there are none, all that it writes are.
    pub outputs: Vec<String>,
    /// Files and folders to copy whatever their size, and wherever they are.
    pub inputs: Vec<PathBuf>,
    /// What every run is under, but for when and how it saves.
    pub policy: Policy,
    /// How it saves itself, if it does not link qoe. With a recipe, this program must be the command `qoe`.
    pub recipe: Choice,
    /// Whether each run gets this process's standard input, and not an empty one.
    pub passes_input: bool,
    /// The time after which no run goes on.
    pub time: Option<Duration>,
    /// The seed of the moments of the interruptions. By default it is random.
    pub seed: u64,
}

/// What a verification is doing.
#[derive(Clone, Copy, Debug)]
pub enum Step {
    /// Standard input is a pipe that gives nothing, so the runs get an empty one.
    SilentInput,
    /// Standard input is a pipe that has not ended yet, and all of it is needed first.
    AwaitingInput,
    /// The command is `cargo run`, which will build from nothing, apart from the user's `target`.
    Building,
    /// An undisturbed run begins. Those after the second are to confirm a difference.
    Undisturbed {
        /// From 1.
        number: usize,
    },
    /// A trial begins.
    Trial {
        /// From 1.
        number: usize,
        /// How many are planned.
        of: usize,
        /// How its runs are ended.
        by: Interruption,
        /// How they save.
        mode: CheckpointMode,
    },
    /// A run is taking long.
    Running {
        /// Its age.
        elapsed: Duration,
        /// Whether a program that links qoe has started in it.
        is_linked: bool,
    },
}

/// Why a verification ends early.
enum Halt {
    Doubt(Doubt),
    Error(Error),
}

impl From<Doubt> for Halt {
    fn from(doubt: Doubt) -> Self {
        Self::Doubt(doubt)
    }
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl Verifier {
    /// A verification in the working directory, with no policy and no bound on its time.
    pub fn new(
        program: impl Into<OsString>,
        args: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Self {
        Self {
            words: [program.into()].into_iter().chain(args.into_iter().map(Into::into)).collect(),
            folder: ".".into(),
            outputs: Vec::new(),
            inputs: Vec::new(),
            policy: Policy::default(),
            recipe: Choice::None,
            passes_input: false,
            time: None,
            seed: fastrand::u64(..1_000_000),
        }
    }

    /// Makes the runs, which take about seven times as long as one, and tells of each step. It asks
    /// `is_cancelled` many times a second. However it ends, it leaves no process and no copy.
    ///
    /// # Errors
    /// If a pattern or an input is not valid, the program cannot be started, or the copy cannot be made.
    pub fn verify(
        &self,
        is_cancelled: &dyn Fn() -> bool,
        tell: &dyn Fn(Step),
    ) -> Result<Report, Error> {
        let start = Instant::now();
        let halt = || match self.time {
            _ if is_cancelled() => Some(Doubt::Cancelled),
            time => time.filter(|&time| start.elapsed() >= time).map(|_| Doubt::OutOfTime),
        };
        let record = Record { seed: self.seed, ..Record::default() };
        match (self.inquire(record.clone(), &halt, tell), halt()) {
            (Ok((verdict, record)), _) => Ok(Report { verdict, record }),
            (Err(Error::System { source, .. }), Some(doubt))
                if source.kind() == io::ErrorKind::Interrupted =>
            {
                let record = Record { out_of_time: doubt == Doubt::OutOfTime, ..record };
                Ok(Report { verdict: Verdict::CannotTell(doubt), record })
            }
            (Err(error), _) => Err(error),
        }
    }

    fn inquire(
        &self,
        mut record: Record,
        halt: &dyn Fn() -> Option<Doubt>,
        tell: &dyn Fn(Step),
    ) -> Result<(Verdict, Record), Error> {
        let folder =
            &self.folder.canonicalize().map_err(Error::of("find the working directory"))?;
        let outputs = &self.check(folder)?;
        let place = std::env::temp_dir();
        let attempt = format!("make a copy in {place:?}, which TMPDIR chooses");
        // Other users of the machine must not read what the user's own folder may hide from them.
        let private = Permissions::from_mode(0o700);
        let scratch =
            tempfile::Builder::new().prefix("qoe-verify-").permissions(private).tempdir_in(&place);
        let guard = scratch.map_err(Error::of(&attempt))?;
        let scratch = &guard.path().canonicalize().map_err(Error::of(&attempt))?;
        let is_called_off = || halt().is_some();

        let input = match self.passes_input {
            true => Input::take(&scratch.join("stdin"), &is_called_off, tell),
            false => Ok(Input::Nothing),
        };
        let input = input.map_err(Error::of("keep standard input for the runs"))?;
        if redirect::cargo_run(&self.words).is_some() {
            tell(Step::Building);
        }
        let prepare = || -> io::Result<_> {
            let mut mirror = Mirror::new(scratch.join("copy"), &is_called_off)?;
            mirror.bring(folder, false)?;
            self.inputs.iter().try_for_each(|input| mirror.bring(&folder.join(input), true))?;
            let command =
                redirect::command(&self.words, folder, &scratch.join("build"), &mut mirror)?;
            Ok((command, mirror))
        };
        let (mut command, mirror) = prepare().map_err(Error::of(&attempt))?;
        let recipe = UnderRecipe::wrap(&mut command, &self.recipe, input.path(), scratch)?;
        record.recipe = recipe.as_ref().map(|it| it.title.clone());
        let runner = Runner::new(command, input, self, [scratch, folder], halt, tell);
        let mut runner = runner.map_err(Error::of(&attempt))?;
        runner.keeps_printed = recipe.as_ref().is_none_or(|it| it.prints_results);
        let (dir, not_results) = recipe.map(|it| (it.dir, it.not_results)).unzip();
        runner.saves.folder_of_recipe = dir;
        let not_results = &not_results.unwrap_or_default();
        let (root, knowledge) = (mirror.root().to_owned(), Default::default());
        let inquiry = Inquiry {
            runner,
            mirror,
            scratch,
            folder,
            outputs,
            not_results,
            tell,
            record,
            knowledge,
        };
        let (mut verdict, record) = inquiry.conclude()?;
        verdict.edit_quotes(|text| text.replace(&*root.to_string_lossy(), ""));
        Ok((verdict, record))
    }

    /// Refuses before the runs what would spoil them, and gives the patterns of the outputs.
    fn check(&self, folder: &Path) -> Result<Vec<Pattern>, Error> {
        if let Some(input) = self.inputs.iter().find(|input| !folder.join(input).exists()) {
            let help = "name a file or a folder that the program reads";
            return Err(Error::Invalid(format!("there is no input {input:?}\n  help: {help}")));
        }
        let is_pipe = |word: &&OsString| word.to_string_lossy().contains("/dev/fd/6");
        if let Some(pipe) = self.words.iter().find(is_pipe) {
            return Err(Error::Invalid(format!(
                "{pipe:?} is a pipe, which only the first run could use\n  help: name a file instead"
            )));
        }
        let parse = |text: &String| {
            Pattern::new(text.trim_start_matches("./").trim_end_matches('/')).map_err(|error| {
                let help = "write a name such as `out.csv`, or a pattern such as `frames/*.vtk`";
                Error::Invalid(format!("{text:?} is no pattern: {}\n  help: {help}", error.msg))
            })
        };
        self.outputs.iter().map(parse).collect()
    }
}
