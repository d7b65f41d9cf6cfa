//! A catalogue as a table.

use std::collections::HashMap;
use std::path::Path;

use super::{Catalogue, InstanceType};
use crate::input::{Column, InputError, Row, Table, quoted};

const NAME: [&str; 5] = ["name", "type", "instance", "instance type", "vm type"];
const PRICE: [&str; 5] = ["price", "cost", "price per hour", "cost per hour", "hourly price"];

/// A resource that a catalogue's table can have, in the unit that it is read in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Resource {
    /// Millionths of a core.
    Cores,
    /// Bytes of memory.
    Memory,
    /// Bytes of disk.
    Disk,
    /// Whole GPUs.
    Gpus,
}

impl Resource {
    /// The amount of [`Resource::Cores`] that is one core.
    pub const CORE: f64 = 1e6;

    /// What its column is usually called.
    pub fn name(self) -> &'static str {
        self.names()[0]
    }

    fn names(self) -> &'static [&'static str] {
        match self {
            Self::Cores => &["cores", "cpu", "cpus", "vcpu", "vcpus"],
            Self::Memory => &["memory", "mem", "ram"],
            Self::Disk => &["disk", "storage"],
            Self::Gpus => &["gpus", "gpu"],
        }
    }

    fn read(self, row: Row<'_>, column: Column) -> Result<u64, InputError> {
        Ok(match self {
            Self::Cores => (row.cores(column)?.get() * Self::CORE).round() as u64,
            Self::Memory => row.size(column)?.get(),
            Self::Disk => row.optional(Some(column), Row::size)?.unwrap_or_default().get(),
            Self::Gpus => row.optional(Some(column), Row::count)?.unwrap_or(0),
        })
    }
}

impl Catalogue {
    /// Reads the name, the price and these `resources` of each type from the table at `path`.
    pub fn read(path: &Path, resources: &[Resource]) -> Result<Self, InputError> {
        let names = resources.iter().map(|it| it.names()).chain([&NAME[..], &PRICE]);
        let firsts = ["name", "cores", "price"].into_iter();
        let table = Table::read(path, &Vec::from_iter(firsts.chain(names.flatten().copied())))?;
        let (name, price) = (table.require(&NAME)?, table.require(&PRICE)?);
        let columns = resources.iter().map(|it| Ok((*it, table.require(it.names())?)));
        let columns: Vec<_> = columns.collect::<Result<_, InputError>>()?;

        let (mut types, mut lines) = (Vec::new(), HashMap::new());
        for row in table.rows() {
            let size = columns.iter().map(|&(resource, column)| resource.read(row, column));
            let size: Vec<u64> = size.collect::<Result<_, _>>()?;
            if row.text(name).is_empty() {
                return Err(row.error("this type has no name", "name it, or remove the row"));
            }
            if let Some(line) = lines.insert(row.text(name), row.line()) {
                let cause = format!("{} is also on line {line}", quoted(row.text(name)));
                return Err(row.error(cause, "remove or rename one"));
            }
            types.push(InstanceType::new(row.text(name), size, row.number(price)?));
        }
        Self::new(types).map_err(|error| {
            let text = error.to_string();
            let (cause, remedy) = text.rsplit_once("; ").unwrap_or((&text, "mend the table"));
            table.error(cause, remedy)
        })
    }
}
