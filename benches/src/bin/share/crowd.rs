//! Some jobs that run, and whose counters are read through their control sockets.

use std::cell::RefCell;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use rt_control::{Allocation, Client, Request, Status};
use rt_core::Bytes;
use rt_host::cgroup::{Cgroup, Cgroups};
use serde_json::json;
use tempfile::TempDir;

use crate::mix::{Mix, Program};

const PATIENCE: Duration = Duration::from_secs(10);

pub(crate) fn sleep(seconds: f64) {
    thread::sleep(Duration::from_secs_f64(seconds));
}

/// What a job did in a stretch of time.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Use {
    pub(crate) rate: f64,
    pub(crate) cores: f64,
    /// Its resident MiB at the end, and those of its heaps.
    pub(crate) resident: f64,
    pub(crate) heap: f64,
}

pub(crate) fn between(start: &[Status], end: &[Status]) -> Vec<Use> {
    let of = |(start, end): (&Status, &Status)| {
        let rise = |field: fn(&Status) -> Option<f64>| {
            field(end).unwrap_or(0.0) - field(start).unwrap_or(0.0)
        };
        let mib = |bytes: Option<u64>| bytes.unwrap_or(0) as f64 / f64::from(1 << 20);
        Use {
            rate: rise(|it| it.progress.done) / rise(|it| it.elapsed_s),
            cores: rise(|it| it.usage.cpu_s) / rise(|it| it.elapsed_s),
            resident: mib(end.usage.resident_bytes),
            heap: mib(end.usage.heap_bytes),
        }
    };
    start.iter().zip(end).map(of).collect()
}

pub(crate) struct Crowd {
    children: Vec<Child>,
    clients: RefCell<Vec<Client>>,
    cgroup: Option<Cgroup>,
    folder: TempDir,
}

impl Crowd {
    fn empty(label: &str) -> Self {
        let (mut builder, keep) = (tempfile::Builder::new(), env::var_os("SHARE_BENCH_KEEP"));
        let is_kept = keep.is_some() && !label.is_empty();
        let parent = keep.map_or_else(env::temp_dir, PathBuf::from);
        fs::create_dir_all(&parent).expect("a folder for the runs");
        let folder =
            builder.prefix(label).disable_cleanup(is_kept).tempdir_in(parent).expect("a folder");
        Self { children: Vec::new(), clients: RefCell::default(), cgroup: None, folder }
    }

    /// Each of `programs` by itself, with no limits, and in `cgroup` if there is one.
    pub(crate) fn of(programs: &[Program], cgroup: Option<Cgroup>) -> Self {
        Self::under(programs, cgroup, &[])
    }

    /// The same, where the first programs have `policies`.
    fn under(programs: &[Program], cgroup: Option<Cgroup>, policies: &[String]) -> Self {
        let mut crowd = Self::empty("");
        for (index, program) in programs.iter().enumerate() {
            let words = program.command(false);
            let mut command = Command::new(&words[0]);
            command.args(&words[1..]).env("QOE_DIR", crowd.job_folder(index));
            command.env_remove("QOE_POLICY");
            if let Some(policy) = policies.get(index) {
                let path = crowd.folder.path().join(format!("{index}.yaml"));
                fs::write(&path, policy).expect("a policy");
                command.env("QOE_POLICY", path);
            }
            if let Some(cgroup) = &cgroup {
                cgroup.enclose(&mut command).expect("a cgroup of ours");
            }
            crowd.spawn(command);
        }
        crowd.cgroup = cgroup;
        crowd.connect(programs.len())
    }

    /// Under limits that stay.
    pub(crate) fn fixed(mix: &Mix, split: &[Allocation]) -> Self {
        let crowd = Self::of(&mix.jobs, None);
        crowd.allot(split);
        crowd
    }

    /// With heaps of so many MiB from the start. The kernel shares the CPU, which wastes none of it.
    pub(crate) fn with_heaps(mix: &Mix, heaps: &[u64]) -> Self {
        let policy = |mib: &u64| format!("heap: {{ resize: fixed, max: {mib}MiB }}");
        Self::under(&mix.jobs, None, &Vec::from_iter(heaps.iter().map(policy)))
    }

    /// In one cgroup with the budget, where threads compete and each heap follows its default rule.
    pub(crate) fn free(mix: &Mix, cgroups: &Cgroups) -> Self {
        let cgroup = cgroups.create("budget").expect("a cgroup");
        cgroup.set_memory_limit(Some(Bytes::mib(mix.memory))).expect("a limit on memory");
        // By default each heap may take half of what is free, and two that do so are killed.
        let policy = format!("heap: {{ max: {}MiB }}", mix.memory * 45 / 100);
        let has_two_heaps = mix.is_of_memory() && mix.jobs.len() == 2;
        Self::under(&mix.jobs, Some(cgroup), &vec![policy; if has_two_heaps { 2 } else { 0 }])
    }

    /// Under `qoe share`, which is told only what it needs to run all jobs at once.
    pub(crate) fn shared(mix: &Mix) -> Self {
        let mut crowd = Self::empty(mix.name);
        let job = |(index, program): (usize, &Program)| json!({ "name": format!("j{index}"), "command": program.command(true) });
        let mut file = json!({
            "budget": { "cpu": "2 cores", "memory": format!("{}MiB", mix.memory) },
            "jobs": mix.jobs.iter().enumerate().map(job).collect::<Vec<_>>(),
        });
        if !mix.is_of_memory() {
            file["budget"]["window"] = json!("500ms");
            file["defaults"] = json!({ "cpu": { "min": "5%" }, "memory": { "min": "16MiB" } });
        } else if mix.jobs.len() > 2 {
            // The third would wait for a free core.
            file["defaults"] = json!({ "cpu": { "min": "5%" } });
        }
        let folder = crowd.folder.path();
        fs::write(folder.join("jobs.yaml"), file.to_string()).expect("a jobs file");
        let mut command = Command::new(&mix.qoe);
        command
            .args(["share", "jobs.yaml", "--dir", "."])
            .current_dir(folder)
            .env_remove("QOE_POLICY");
        crowd.spawn(command);
        crowd.connect(mix.jobs.len())
    }

    fn job_folder(&self, index: usize) -> PathBuf {
        self.folder.path().join(format!("jobs/j{index}"))
    }

    fn spawn(&mut self, mut command: Command) {
        let log =
            fs::File::options().create(true).append(true).open(self.folder.path().join("log"));
        command.env("QOE_GROUP", "share-bench");
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log.expect("a log"));
        self.children.push(command.spawn().expect("the program starts"));
    }

    fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap_or_default()
    }

    /// Waits until each job's own program answers, and has done some work.
    fn connect(self, jobs: usize) -> Self {
        let start = Instant::now();
        for index in 0..jobs {
            let client = loop {
                if let Ok(Some(mut client)) = Client::of_folder(&self.job_folder(index))
                    && let Ok(status) = client.ask(&Request::Status, PATIENCE)
                    && status.kind == rt_control::Kind::Linked
                    && status.progress.done > Some(0.0)
                {
                    break client;
                }
                assert!(start.elapsed() < PATIENCE, "job {index} does not start:\n{}", self.log());
                sleep(0.02);
            };
            self.clients.borrow_mut().push(client);
        }
        self
    }

    /// Asks all at once, since a throttled job answers only in its next period.
    fn ask(&self, request: impl Fn(usize) -> Request) -> Vec<Status> {
        let mut clients = self.clients.borrow_mut();
        let fail = |error: &dyn std::fmt::Debug| -> ! {
            panic!("a job is gone: {error:?}\n{}", self.log())
        };
        for (index, client) in clients.iter_mut().enumerate() {
            client.send(&request(index)).unwrap_or_else(|error| fail(&error));
        }
        let answer = |client: &mut Client| match client.receive(PATIENCE) {
            Ok(Some(status)) => status,
            other => fail(&other),
        };
        clients.iter_mut().map(answer).collect()
    }

    pub(crate) fn allot(&self, split: &[Allocation]) {
        self.ask(|index| Request::Allot { allocation: split[index], supervisor: None, why: None });
    }

    pub(crate) fn read(&self) -> Vec<Status> {
        self.ask(|_| Request::Status)
    }

    /// What each job does in `seconds`, after `warm_up`.
    pub(crate) fn measure(&self, warm_up: f64, seconds: f64) -> Vec<Use> {
        sleep(warm_up);
        let start = self.read();
        sleep(seconds);
        between(&start, &self.read())
    }
}

impl Drop for Crowd {
    fn drop(&mut self) {
        for child in &self.children {
            let pid = nix::unistd::Pid::from_raw(child.id() as i32);
            _ = nix::sys::signal::kill(pid, nix::sys::signal::Signal::SIGTERM);
        }
        self.children.iter_mut().for_each(|child| _ = child.wait());
    }
}
