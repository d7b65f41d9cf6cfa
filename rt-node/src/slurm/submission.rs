//! A job on its way to `sbatch`: [`Submission`].

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use rt_control::{State, Time};
use rt_policy::share::{Array, Class, JobPolicy, JobSpec, Needs};

use rt_core::text::shell_word;

use super::queue::{self, Queue};
use super::record::{Record, Submitted};
use super::script::{attending, directive, file_pattern};
use super::user_script::UserScript;
use super::{Attendant, Options, tools, view};
use crate::recipe::{Choice, Place};
use crate::{Error, find_program, jobs_file, run_folder, stored};

/// The controller refuses a longer comment.
const LONGEST_COMMENT: usize = 1024;

/// The attendant times its own stop. This only has it ask again, in case the limit was shortened.
/// SIGURG does nothing to a process that is not ready for it yet.
const WARNING: &str = "B:URG@300";

/// The beginnings of variables that say what this process is a part of, and so are untrue of the job.
const OF_THIS_RUN: [&str; 6] =
    ["QOE_DIR", "QOE_INDEX", "QOE_JOB_ID", "QOE_POLICY", "QOE_RESTART_COUNT", "QOE_TICKET"];

/// One batch job, or one array.
#[derive(Clone, Debug)]
pub struct Submission {
    /// How it is to be run.
    pub attendant: Attendant,
    options: Options,
    /// Where it runs, and what is added to its environment.
    place: PathBuf,
    env: Vec<(String, String)>,
    stdin: Option<PathBuf>,
    submitted: Submitted,
    /// The options that come from the user's script. Variables such as SBATCH_PARTITION win over those.
    of_script: Vec<String>,
    /// A script that the job is to have a copy of, and the position of its name in the command.
    copied: Option<(usize, UserScript)>,
    warnings: Vec<String>,
    /// The indices that its jobs file gives it.
    array: Option<Array>,
}

/// What is left to do of a job that may have run before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Left {
    /// It has not finished, and may be submitted.
    Work,
    /// It has finished.
    Nothing,
    /// It has ended unfinished with no way to resume, and nothing says that it may run again.
    UnsafeToRepeat,
    /// That holds for some of its tasks, and the others may be submitted.
    PartlyUnsafe,
}

/// What `sbatch` has said.
#[derive(Debug)]
pub struct Accepted {
    /// The job's id. There is none with `--test-only`.
    pub job: Option<String>,
    /// What it has written to standard error.
    pub remarks: String,
    /// Its exit status, which with `--wait` is the job's.
    pub status: u8,
}

fn absolute(path: &Path) -> Result<PathBuf, Error> {
    let path = std::path::absolute(path).map_err(Error::of(format!("resolve {path:?}")))?;
    Ok(path.components().collect())
}

impl Submission {
    /// A command, to run in the working folder. Without a `dir`, the run's folder is in `.qoe`.
    ///
    /// # Errors
    /// [`Error::Invalid`], for an option that cannot be passed on. If the command runs a script, its
    /// `#SBATCH` lines count as options.
    pub fn of_command(
        mut command: Vec<OsString>,
        dir: Option<&Path>,
        options: Options,
    ) -> Result<Self, Error> {
        let name = run_folder::name(&as_command(&command));
        let found =
            UserScript::run_by(&command, Path::new(options.value("chdir").unwrap_or_default()));
        let of_script =
            found.as_ref().map(|(_, script)| script.options()).transpose()?.unwrap_or_default();
        if let Some((at, script)) = found.filter(|_| of_script.0.has("chdir")) {
            command[at] = absolute(&script.path)?.into();
        }
        Self::in_folder(command, &name, dir, options, of_script)
    }

    /// A batch script with its arguments, as `sbatch` takes them. The job runs a copy, so the script may be
    /// edited for the next one.
    ///
    /// # Errors
    /// As for [`Self::of_command`], and for a script that `sbatch` would refuse.
    pub fn of_script(
        path: &Path,
        arguments: &[OsString],
        dir: Option<&Path>,
        options: Options,
    ) -> Result<Self, Error> {
        let script = UserScript::open(path)?;
        let own = [&[absolute(path)?.into()], arguments].concat();
        let (interpreter, name) = (script.interpreter(), run_folder::name(&as_command(&own)));
        let at = interpreter.len();
        let (mut of_script, warnings) = script.options()?;
        of_script.suggest("job-name", path.file_name().unwrap_or_default(), &[]);
        let command = [interpreter, own].concat();
        let submission = Self::in_folder(command, &name, dir, options, (of_script, warnings))?;
        Ok(Self { copied: Some((at, script)), ..submission })
    }

    /// Without a `dir`, the run's folder has this `name`.
    fn in_folder(
        command: Vec<OsString>,
        name: &str,
        dir: Option<&Path>,
        options: Options,
        (of_script, warnings): (Options, Vec<String>),
    ) -> Result<Self, Error> {
        let place = options.value("chdir").or(of_script.value("chdir"));
        let place = absolute(Path::new(place.unwrap_or(".".as_ref())))?;
        let dir = absolute(dir.unwrap_or(&place.join(".qoe").join(name)))?;
        let mut submission = Self::new(Attendant::new(dir, command), place, options, of_script)?;
        submission.warnings.extend(warnings);
        Ok(submission)
    }

    /// A job of a jobs file. It has the same folder and output as under a supervisor in `dir`.
    ///
    /// # Errors
    /// As for [`Self::of_command`].
    pub fn of_job(spec: &JobSpec, dir: &Path, mut options: Options) -> Result<Self, Error> {
        let [work, moved_work] = jobs_file::work_digests(spec, dir);
        let dir = absolute(dir)?.join("jobs").join(&spec.name);
        spec.stdin.iter().for_each(|path| options.suggest("input", file_pattern(path), &[]));
        let Needs { cpu, memory, class, tries, gpus, time_limit, .. } = spec.needs;
        let array = spec.array.clone().filter(|_| !options.has("array"));
        array.iter().for_each(|array| options.suggest("array", array.to_string(), &[]));
        if gpus > 0 {
            let rivals = ["gpus", "gpus-per-node", "gpus-per-task"];
            options.suggest("gres", format!("gpu:{gpus}"), &rivals);
        }
        if let Some(limit) = time_limit.filter(|_| !options.has("time")) {
            options.suggest("time", limit.as_secs().div_ceil(60).max(1).to_string(), &[]);
            // Each try would have the whole time again.
            options.0.extend((!options.has("requeue")).then(|| ("no-requeue".to_owned(), None)));
        }
        options.suggest("job-name", &spec.name, &[]);
        let cpus = cpu.max.unwrap_or(cpu.min).get().ceil();
        options.suggest("cpus-per-task", cpus.to_string(), &["cpus-per-gpu"]);
        let least = Some(memory.min).filter(|least| *least > Needs::default().memory.min);
        if let Some(memory) = memory.max.or(least) {
            let mib = memory.get().div_ceil(1 << 20);
            options.suggest("mem", format!("{mib}M"), &["mem-per-cpu", "mem-per-gpu"]);
        }
        if class == Class::Low {
            options.suggest("nice", "100", &[]);
        }
        // In a pattern that has a backslash, Slurm puts no index. Such tasks keep Slurm's own files.
        let has_folders = array.is_some() && !dir.as_os_str().as_encoded_bytes().contains(&b'\\');
        if (has_folders || !options.has("array")) && !options.has("output") {
            for (option, file) in [("output", "stdout"), ("error", "stderr")] {
                let mut pattern = file_pattern(&dir);
                pattern.extend([if has_folders { "/%a/" } else { "/" }, file].map(OsStr::new));
                options.suggest(option, pattern, &[]);
            }
        }
        let mut attendant = Attendant::new(dir, spec.command.iter().map(Into::into).collect());
        match &spec.policy {
            Some(JobPolicy::File(path)) => attendant.policy = Some(path.clone()),
            Some(JobPolicy::Inline(policy)) => attendant.policy_text = Some(policy.to_string()),
            None => {}
        }
        attendant.progress = spec.progress.clone();
        attendant.total = spec.total;
        attendant.recipe = spec.recipe.clone();
        attendant.may_start_over = spec.needs.may_start_over;
        attendant.tries = tries;
        attendant.on_end = spec.on_end.clone().unwrap_or_default();
        let mut submission = Self::new(attendant, spec.dir.clone(), options, Options::default())?;
        submission.env.clone_from(&spec.env);
        (submission.submitted.work, submission.submitted.moved_work) = (work, Some(moved_work));
        submission.stdin.clone_from(&spec.stdin);
        submission.array = array;
        Ok(submission)
    }

    fn new(
        attendant: Attendant,
        place: PathBuf,
        mut options: Options,
        of_script: Options,
    ) -> Result<Self, Error> {
        if let Some(name) = rt_host::slurm::cluster_variable() {
            return Err(Error::Invalid(format!(
                "{name} is set, and qoe could not follow a job to another cluster\n  help: unset it, \
                 and submit from that cluster's login node"
            )));
        }
        // `sbatch` takes these for options, and what we put on its command line would win over them.
        for (name, value) in rt_host::slurm::sbatch_options() {
            let is_overruled = options.has(name) || name == "no-requeue" && options.has("requeue");
            if !is_overruled {
                options.0.push((name.to_owned(), value.map(OsString::from)));
            }
        }
        let mut of_script = options.fall_back_on(of_script);
        // The comment holds our tag too.
        of_script.retain(|name| name != "comment");
        options.refusal().map_or(Ok(()), |refusal| Err(Error::Invalid(refusal)))?;
        let text = |name| options.value(name).map(|value| value.to_string_lossy().into_owned());
        let submitted = Submitted {
            array: text("array"),
            name: text("job-name"),
            program: run_folder::program(&as_command(&attendant.command)),
            group: env::var("QOE_GROUP").ok().filter(|group| !group.is_empty()),
            ..Submitted::default()
        };
        submitted.array.as_deref().map(str::parse::<Array>).transpose().map_err(Error::invalid)?;

        let mut warnings = Vec::new();
        let mut comment = OsString::from(queue::tag(&attendant.dir));
        comment.extend(options.value("comment").into_iter().flat_map(|own| [" ".as_ref(), own]));
        if comment.len() <= LONGEST_COMMENT {
            options.remove("comment");
            options.suggest("comment", comment, &[]);
        } else {
            let warning =
                "the folder's path is too long for Slurm, so `qoe status` must be given it";
            warnings.push(warning.to_owned());
        }
        if options.has("no-requeue") {
            let warning = "with --no-requeue, the job saves at its time limit and does not go on";
            warnings.push(warning.to_owned());
        } else if !options.has("requeue") {
            options.0.push(("requeue".to_owned(), None));
        }
        // Either would keep the job's id from us.
        ["parsable", "quiet"].into_iter().for_each(|name| options.remove(name));
        options.suggest("job-name", &submitted.program, &[]);
        options.suggest("open-mode", "append", &[]);
        options.suggest("signal", WARNING, &[]);
        Ok(Self {
            attendant,
            options,
            place,
            env: Vec::new(),
            stdin: None,
            submitted,
            of_script,
            copied: None,
            warnings,
            array: None,
        })
    }

    /// Has each try read the file at `path` as its standard input.
    ///
    /// # Errors
    /// If `--input` names one too.
    pub fn read_from(&mut self, path: PathBuf) -> Result<(), Error> {
        if self.options.has("input") {
            return Err(Error::invalid(
                "both --input and `<` give it standard input\n  help: leave one out",
            ));
        }
        self.options.suggest("input", file_pattern(&path), &[]);
        self.stdin = Some(path);
        Ok(())
    }

    /// A line for the user on how it will save, as from [`Place::preview`].
    ///
    /// # Errors
    /// If its recipe would refuse it at its start.
    pub fn preview(&self) -> Result<Option<String>, Error> {
        let Attendant { command, dir, recipe, .. } = &self.attendant;
        let stdin =
            self.stdin.clone().or(self.options.value("input").map(|it| self.place.join(it)));
        let (words, folder, dir) = (command.clone(), self.place.clone(), dir.clone());
        Place { words, folder, dir, stdin, env: self.env.clone() }.preview(recipe)
    }

    /// What the user has called it, or else the last part of its folder.
    pub fn name(&self) -> String {
        let last = self.attendant.dir.file_name().unwrap_or_default().to_string_lossy();
        self.submitted.name.clone().unwrap_or_else(|| last.into_owned())
    }

    /// What the user should know before it is submitted.
    pub fn warnings(&self) -> Vec<String> {
        let program = self.attendant.command.first().map_or(OsStr::new(""), |it| it);
        let path = self.env.iter().find(|(name, _)| name == "PATH").map(|(_, path)| path.as_ref());
        let lost = find_program(program, &self.place, path).err();
        let lost = lost.map(|_| format!("{program:?} is not found on this host"));
        self.warnings.iter().cloned().chain(lost).collect()
    }

    /// The batch script, which starts the command `qoe` at the path `qoe`.
    pub fn script(&self, qoe: &Path) -> String {
        let mut lines = vec!["#!/bin/bash".to_owned()];
        lines.extend(self.options.words().map(|word| {
            directive(&word).unwrap_or_else(|| format!("# Give sbatch also: {}", shell_word(&word)))
        }));
        lines.push(format!("cd {} || exit", shell_word(&self.place)));
        // `--export=NIL` and containers would leave Slurm's commands off the path.
        lines.extend(
            tools::unusual_folder().map(|it| format!("export PATH=\"$PATH\":{}", shell_word(it))),
        );
        // Not as arguments, which everyone on the node can see.
        lines.extend(self.env.iter().enumerate().map(|(index, (name, value))| {
            format!("export {}{index}={}", Attendant::ENV, shell_word(format!("{name}={value}")))
        }));
        lines.push(attending(&self.attendant, qoe));
        lines.join("\n")
    }

    /// The id of a job in the queue that has this one's folder. The first call asks the controller.
    ///
    /// # Errors
    /// If the controller does not answer.
    pub fn rival(&self) -> Result<Option<String>, Error> {
        static QUEUE: std::sync::OnceLock<std::sync::Arc<Queue>> = std::sync::OnceLock::new();
        if !self.attendant.dir.exists() {
            return Ok(None);
        }
        let before = Submitted::read(&self.attendant.dir)?.unwrap_or_default();
        let queue = QUEUE.get_or_init(|| Queue::ask(None));
        queue.failure.clone().map_or(Ok(()), |cause| Err(Error::Slurm(cause)))?;
        let ours = self.submitted.indices();
        let tag = Some(queue::tag(&self.attendant.dir));
        let rival = queue.rows.values().filter(|row| {
            let is_here = row.tag == tag || row.tag.is_none() && row.id == before.job;
            let meets =
                ours.as_ref().zip(row.index()).is_none_or(|(ours, its)| ours.contains(&its));
            // One that has said its last word may still be leaving the queue.
            is_here && meets && row.is_live() && !view::has_concluded(&self.attendant.dir, row)
        });
        Ok(rival.map(|row| row.id.clone()).min())
    }

    fn is_same_work_as_before(&self) -> bool {
        let (before, now) = (Submitted::read(&self.attendant.dir).ok().flatten(), &self.submitted);
        before.is_some_and(|it| {
            let is_same_array = it.array == now.array || it.array.is_some() && self.array.is_some();
            is_same_array && (it.work == now.work || it.moved_work == now.moved_work)
        })
    }

    /// Leaves out the tasks of its array that an earlier submission of the same work has finished, or that
    /// could only start over, and tells what is left of the job. What is [`outdated`](crate::Outdated) stays in.
    pub fn leave_out_what_has_run(&mut self, outdated: &HashSet<String>) -> Left {
        if !self.is_same_work_as_before() {
            return Left::Work;
        }
        let Attendant { dir, recipe, may_start_over, .. } = &self.attendant;
        let may_repeat = *may_start_over || !matches!(recipe, Choice::Auto | Choice::None);
        let name = dir.file_name().unwrap_or_default().to_string_lossy();
        let left = |name: &str, dir: &Path| match Record::read(dir).ok().flatten() {
            _ if outdated.contains(name) => Left::Work,
            _ if view::look_offline(dir).is_some_and(|it| it.state == State::Finished) => {
                Left::Nothing
            }
            Some(record) if record.would_start_over && !may_repeat => Left::UnsafeToRepeat,
            _ => Left::Work,
        };
        let Some(array) = &mut self.array else { return left(&name, dir) };
        let of_task = |index: u32| left(&Array::task(&name, index), &dir.join(index.to_string()));
        let tasks = Vec::from_iter(array.indices.iter().map(|&index| (index, of_task(index))));
        array.indices = tasks.iter().filter(|it| it.1 == Left::Work).map(|it| it.0).collect();
        let has_unsafe = tasks.iter().any(|it| it.1 == Left::UnsafeToRepeat);
        if array.indices.is_empty() {
            return if has_unsafe { Left::UnsafeToRepeat } else { Left::Nothing };
        }
        self.options.remove("array");
        self.options.suggest("array", array.to_string(), &[]);
        self.submitted.array = Some(array.to_string());
        if has_unsafe { Left::PartlyUnsafe } else { Left::Work }
    }

    /// Has it start only once these `jobs` have finished, each with its id and its folder. Slurm cancels it
    /// if one does not.
    pub fn come_after(&mut self, jobs: &[(String, PathBuf)]) {
        let mut all = self.options.value("dependency").map(OsStr::to_owned).unwrap_or_default();
        for (id, dir) in jobs {
            all.push(if all.is_empty() { "afterok:" } else { ",afterok:" });
            all.push(id);
            self.submitted.after.push(dir.clone());
        }
        if !jobs.is_empty() {
            self.options.remove("dependency");
            self.options.suggest("dependency", all, &[]);
            self.options.suggest("kill-on-invalid-dep", "yes", &[]);
        }
    }

    /// The same, with the user's script copied into the folder. Tasks that are still queued keep an older one.
    fn with_its_own_copy(&self) -> Result<Self, Error> {
        let mut submission = self.clone();
        if let Some((at, script)) = self.copied.as_ref().filter(|_| !self.options.has("test-only"))
        {
            let copy =
                self.attendant.dir.join(format!("script-{:016x}", stored::digest(&script.text)));
            if !fs::read(&copy).is_ok_and(|text| text == script.text) {
                // The script may hold a secret.
                let mut options = fs::File::options();
                let file = options.write(true).create(true).truncate(true).mode(0o700).open(&copy);
                file.and_then(|mut file| {
                    file.write_all(&script.text).and_then(|()| file.sync_data())
                })
                .map_err(Error::of(format!("write {copy:?}")))?;
            }
            submission.attendant.command[*at] = copy.into();
        }
        Ok(submission)
    }

    /// Hands the [script](Self::script) to `sbatch`.
    ///
    /// # Errors
    /// If the folder cannot be made, or `sbatch` refuses.
    pub fn submit(&self, qoe: &Path) -> Result<Accepted, Error> {
        let dir = &self.attendant.dir;
        if !self.options.has("test-only") {
            // Slurm makes no folder for the output.
            let tasks =
                self.array.iter().flat_map(|it| &it.indices).map(|it| dir.join(it.to_string()));
            let made = [dir.clone()].into_iter().chain(tasks).try_for_each(fs::create_dir_all);
            made.map_err(Error::of(format!("make the folder {dir:?}")))?;
        }
        let text = self.with_its_own_copy()?.script(qoe);
        let mut command = Command::new("sbatch");
        tools::forget(&mut command, &OF_THIS_RUN);
        if rt_host::slurm::job_id().is_some() {
            tools::forget(&mut command, &rt_host::slurm::OF_THIS_JOB_ONLY);
        }
        // Again, since a variable such as SBATCH_PARTITION would win over the script's line.
        let mut given = self.options.clone();
        self.of_script.iter().for_each(|name| given.remove(name));
        command.arg("--parsable").args(given.words());
        let submitted = Submitted { cluster: queue::cluster(), ..self.submitted.clone() };
        let mut unrecorded = None;
        let mut ask = || -> io::Result<Accepted> {
            let [mut script, mut remarks] = [tools::buffer()?, tools::buffer()?];
            script.write_all(text.as_bytes()).and_then(|()| script.rewind())?;
            command.stdin(script).stdout(Stdio::piped()).stderr(remarks.try_clone()?);
            let (mut child, mut job) = (command.spawn()?, None);
            // With `--wait` the id comes long before the end. A site's wrapper may print more.
            for line in child.stdout.take().into_iter().flat_map(|it| BufReader::new(it).lines()) {
                let id = line.ok().and_then(|line| line.split(';').next()?.parse::<u32>().ok());
                if let Some(id) = id.filter(|_| job.is_none()).map(|id| id.to_string()) {
                    let time = Time::now();
                    unrecorded =
                        Submitted { job: id.clone(), time, ..submitted.clone() }.write(dir).err();
                    Queue::forget();
                    job = Some(id);
                }
            }
            let (status, mut said) = (child.wait()?.code().unwrap_or(1) as u8, Vec::new());
            remarks.rewind().and_then(|()| remarks.read_to_end(&mut said))?;
            Ok(Accepted { job, remarks: String::from_utf8_lossy(&said).trim_end().into(), status })
        };
        let help =
            "\n  help: give this command on a login node of the cluster; --dry-run needs none";
        let mut accepted = ask().map_err(|it| Error::Slurm(tools::absent("sbatch", &it) + help))?;
        if accepted.job.is_none() && accepted.status != 0 {
            // Only if it is empty.
            _ = fs::remove_dir(dir);
            return Err(Error::Slurm(format!("sbatch has refused the job:\n{}", accepted.remarks)));
        }
        accepted.remarks.extend(unrecorded.map(|error| format!("\nwarning: {error}")));
        Ok(accepted)
    }
}

fn as_command(words: &[OsString]) -> Command {
    let mut command = Command::new(words.first().map_or(OsStr::new(""), |program| program));
    command.args(words.iter().skip(1));
    command
}
