//! What is in force when a file, a user and a supervisor all have a say: [`Layers`].

use std::collections::BTreeMap;

use rt_core::{Bytes, Cores, Unit};

use crate::cpu::parse_amount;
use crate::error::{Fault, Parsed, quoted};
use crate::heap::section::parse_size;
use crate::resource::{self, CPU, OWN, RESOURCES};
use crate::units::{Written, print_percent};
use crate::{HeapPolicy, HeapRule, Policy, PolicyError, Terms};

const HEAP: &str = "heap";

/// A supervisor's ceilings. They only ever lower a limit.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Ceilings {
    /// On `resources.cpu.limit`. It also switches the balloon off, which would fight it.
    pub cpu: Option<Cores>,
    /// On `resources.memory.limit`.
    pub memory: Option<Bytes>,
    /// On all heaps together. If the file has no section `heap`, heaps take all of this.
    pub heap: Option<Bytes>,
}

/// A limit that the user has set. `None` lifts it.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Limit {
    Cpu(Option<Cores>),
    Heap(Option<Bytes>),
    Domain(Unit, Option<u64>),
}

/// A policy file, the limits that a user has set in the place of its own, and ceilings over both.
#[derive(Clone, Debug, Default)]
pub struct Layers {
    file: Policy,
    set: BTreeMap<String, Limit>,
    /// The supervisor's.
    pub ceilings: Ceilings,
    /// A batch system's, on CPU and memory. They do not move, so a balloon goes on beneath them.
    pub allocated: Ceilings,
}

impl Layers {
    /// The file alone.
    pub fn new(file: Policy) -> Self {
        Self { file, ..Self::default() }
    }

    /// The file, as last read.
    pub fn file(&self) -> &Policy {
        &self.file
    }

    /// Takes an edited file. The latest word on a limit holds: a set one stays, unless the edit
    /// changes that very limit.
    pub fn reload(&mut self, file: Policy) {
        self.set.retain(|key, _| match key.as_str() {
            CPU => file.cpu.limit == self.file.cpu.limit,
            HEAP => heap_max(&file) == heap_max(&self.file),
            path => limit_of(&file, path) == limit_of(&self.file, path),
        });
        self.file = file;
    }

    /// Takes a setting such as `cpu=50%`, `heap=1GiB` or `licences=4`. The value `none` lifts a
    /// limit, and `policy` gives it back to the file.
    ///
    /// `admit` is given the key. It says why the job could not keep to such a limit, or else the
    /// unit if the program has declared one.
    ///
    /// # Errors
    /// If the setting cannot be read, or is not admitted. Nothing has changed then.
    pub fn set(
        &mut self,
        setting: &str,
        admit: impl FnOnce(&str) -> Parsed<Option<Unit>>,
    ) -> Result<(), PolicyError> {
        let fail = |fault: Fault| fault.in_file(&quoted(setting), "");
        let (key, value) = split(setting).map_err(fail)?;
        if value.eq_ignore_ascii_case("policy") && self.set.remove(&key).is_some() {
            return Ok(());
        }
        let declared = admit(&key).map_err(fail)?;
        if !value.eq_ignore_ascii_case("policy") {
            let limit = self.read(&key, value, declared).map_err(fail)?;
            self.set.insert(key, limit);
        }
        Ok(())
    }

    fn read(&self, key: &str, value: &str, declared: Option<Unit>) -> Parsed<Limit> {
        let value = Some(value).filter(|value| !value.eq_ignore_ascii_case("none"));
        let limit = match key {
            CPU => value.map(parse_amount).transpose().map(Limit::Cpu),
            HEAP => value.map(parse_size).transpose().map(Limit::Heap),
            path => {
                let built_in = resource::of_path(path).and_then(|resource| resource.kind.unit);
                let written = self.file.terms(path).and_then(|terms| terms.unit);
                let unit = built_in.or(written).or(declared).unwrap_or(Unit::Count);
                let amount = value.map(|value| unit.parse(value)).transpose();
                amount.map(|amount| Limit::Domain(unit, amount))
            }
        };
        limit.map_err(|fault| fault.or("`none` for no limit, or `policy` for the file's"))
    }

    /// What the user has set, in a form that [`Self::set`] reads.
    pub fn settings(&self) -> Vec<String> {
        let value = |limit: &Limit| match *limit {
            Limit::Cpu(cores) => cores.map(|cores| print_percent(cores.get())),
            Limit::Heap(size) => size.map(|size| Unit::Bytes.exact(size.get())),
            Limit::Domain(unit, amount) => amount.map(|amount| unit.exact(amount)),
        };
        let show = |(key, limit)| format!("{key}={}", value(limit).as_deref().unwrap_or("none"));
        self.set.iter().map(show).collect()
    }

    /// The file with what the user has set, and no ceilings.
    pub fn wanted(&self) -> Policy {
        let mut policy = self.file.clone();
        for (key, limit) in &self.set {
            match *limit {
                Limit::Cpu(cores) => set_cpu(&mut policy, cores),
                Limit::Heap(size) => set_heap(policy.heap.get_or_insert_default(), size),
                Limit::Domain(unit, amount) => set_domain(&mut policy, key, unit, amount),
            }
        }
        policy
    }

    /// What is wanted, under the ceilings.
    pub fn in_force(&self) -> Policy {
        let mut policy = self.wanted();
        if let Some(ceiling) = self.allocated.cpu
            && policy.cpu.most().is_none_or(|most| most > ceiling)
        {
            set_cpu(&mut policy, Some(ceiling));
        }
        if let Some(ceiling) = self.ceilings.cpu {
            let lower = policy.cpu.most().filter(|most| *most < ceiling);
            (policy.cpu.limit, policy.cpu.balloon) = (lower.or(Some(ceiling)), None);
        }
        let memory = [self.ceilings.memory, self.allocated.memory];
        if let Some(ceiling) = memory.into_iter().flatten().map(Bytes::get).min() {
            let lower = limit_of(&policy, "memory").map_or(ceiling, |limit| limit.min(ceiling));
            set_domain(&mut policy, "memory", Unit::Bytes, Some(lower));
        }
        if let Some(ceiling) = self.ceilings.heap {
            let heap = policy.heap.get_or_insert_default();
            heap.ceiling = Some(ceiling);
            if self.file.heap.is_none() {
                heap.resize = HeapRule::Fixed;
            }
        }
        policy
    }
}

/// The names that qoe gives ignore case. Those of a program's domains do not.
fn split(setting: &str) -> Parsed<(String, &str)> {
    let parts = setting.rsplit_once('=').map(|(key, value)| (key.trim(), value.trim()));
    let (key, value) = parts
        .filter(|(key, value)| !key.is_empty() && !value.is_empty())
        .ok_or(Fault::new("this is no setting", "write a name and a limit, as in `cpu=50%`"))?;
    let mut ours = [CPU, HEAP].into_iter().chain(RESOURCES.iter().map(|resource| resource.name));
    Ok((ours.find(|name| name.eq_ignore_ascii_case(key)).unwrap_or(key).to_owned(), value))
}

fn limit_of(policy: &Policy, path: &str) -> Option<u64> {
    policy.terms(path)?.limit
}

fn heap_max(policy: &Policy) -> Option<Bytes> {
    policy.heap.as_ref()?.max
}

fn set_cpu(policy: &mut Policy, limit: Option<Cores>) {
    let before = std::mem::replace(&mut policy.cpu.limit, limit);
    if let Some(balloon) = &mut policy.cpu.balloon {
        // A maximum that was only the old limit goes with it.
        let own = balloon.max.filter(|max| Some(*max) != before);
        balloon.max = own.filter(|max| limit.is_none_or(|limit| *max < limit)).or(limit);
        balloon.min = balloon.max.filter(|max| *max < balloon.min).unwrap_or(balloon.min);
    }
}

fn set_heap(heap: &mut HeapPolicy, max: Option<Bytes>) {
    (heap.min, heap.max) = (max.map_or(heap.min, |max| max.min(heap.min)), max);
}

fn set_domain(policy: &mut Policy, path: &str, unit: Unit, limit: Option<u64>) {
    let (all, kind) = match resource::of_path(path) {
        Some(resource) => (&mut policy.resources, resource.kind),
        None => (&mut policy.domains, &OWN),
    };
    if let Some((_, terms)) = all.iter_mut().find(|(known, _)| known == path) {
        (terms.unit, terms.limit) = (Some(unit), limit);
    } else if limit.is_some() {
        let (rate, burst, mean) = (None, None, None);
        let terms = Terms { unit: Some(unit), limit, rate, burst, mean, on_limit: kind.on_limit };
        all.push((path.to_owned(), terms));
    }
}
