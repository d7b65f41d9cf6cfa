//! A catalogue as a table: one that a user has written, or a price list as a provider publishes it.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use rt_core::text::counted;

use super::catalogue::check_types;
use super::{Catalogue, InstanceType};
use crate::input::{Column, Each, Error, Limit, PriceColumn, Row, Table, key, names, quoted};
use crate::model::millionths;

const NAME: &[&str] = &[
    "name",
    "instance type",
    "instance",
    "type",
    "vm type",
    "machine type",
    "instance name",
    "instance size",
    "vm name",
    "vm size",
    "flavor",
    "flavour",
    "plan",
    "slug",
    "shape",
    "size",
    "model",
    "sku",
];
const REGION: &[&str] = &["region", "region code", "location", "zone", "availability zone"];
/// The most regions that a refusal lists.
const MOST_LISTED: usize = 40;

/// A resource that a catalogue's table can have, in the unit that it is read in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Resource {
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
    pub(super) const ALL: [Self; 4] = [Self::Cores, Self::Memory, Self::Disk, Self::Gpus];

    pub(super) fn names(self) -> &'static [&'static str] {
        match self {
            Self::Cores => names::CORES,
            Self::Memory => names::MEMORY,
            Self::Disk => names::DISK,
            Self::Gpus => names::GPUS,
        }
    }

    /// The amount in a row, or `None` if that states no cores or no memory.
    fn read(self, row: Row<'_>, column: Column) -> Result<Option<u64>, Error> {
        let text = row.text(column);
        if ["", "na", "none", "ebsonly"].contains(&key(text).as_str()) {
            return Ok(matches!(self, Self::Disk | Self::Gpus).then_some(0));
        }
        Ok(Some(match self {
            Self::Cores => millionths(row.cores(column)?.get()),
            Self::Memory => row.size(column)?.get(),
            Self::Disk => {
                let (count, each) = disks(text);
                row.size_in(column, each)?.get().saturating_mul(count)
            }
            Self::Gpus => row.count(column)?,
        }))
    }
}

/// The number of disks and the size of each, from text such as `2 x 900 GB NVMe SSD`.
fn disks(text: &str) -> (u64, &str) {
    let ends = [" (", " NVMe", " SSD", " HDD"].iter().filter_map(|word| text.find(word));
    let text = &text[..ends.min().unwrap_or(text.len())];
    let several = text.split_once(['x', '×', '*']);
    several
        .and_then(|(count, each)| Some((count.trim().parse().ok()?, each.trim())))
        .unwrap_or((1, text))
}

/// The columns that count.
struct Columns {
    name: Column,
    prices: PriceColumn,
    resources: Vec<(Resource, Column)>,
    region: Option<Column>,
    /// Says whether a price is on demand, in the lists of AWS.
    terms: Option<Column>,
}

/// What a row is.
enum Listing {
    Offer(InstanceType),
    /// Not a type that can be rented, with the reason.
    LeftOut(&'static str),
}

impl Columns {
    fn find(table: &Table, resources: &[Resource]) -> Result<Self, Error> {
        let name = table.column(&["api name"])?.map_or_else(|| table.require(NAME), Ok)?;
        let prices = table.prices(|_| true)?.ok_or_else(|| table.lacks(&["price"]))?;
        let resources = resources.iter().map(|it| Ok((*it, table.require(it.names())?)));
        Ok(Self {
            name,
            prices,
            resources: resources.collect::<Result<_, Error>>()?,
            region: table.column(REGION)?,
            terms: table.column(&["term type"])?,
        })
    }

    fn listing(&self, row: Row) -> Result<Listing, Error> {
        if self.terms.is_some_and(|it| key(row.text(it)) != "ondemand") {
            return Ok(Listing::LeftOut("a price that is not on demand"));
        }
        if !row.text(self.prices.column).contains(|c: char| c.is_ascii_digit()) {
            return Ok(Listing::LeftOut("no price"));
        }
        let size = self.resources.iter().map(|&(resource, column)| resource.read(row, column));
        let Some(size) = size.collect::<Result<Option<Vec<u64>>, _>>()? else {
            return Ok(Listing::LeftOut("no cores or no memory"));
        };
        if row.text(self.name).is_empty() {
            return Err(row.error("this type has no name", "name it, or remove the row"));
        }
        let price = self.prices.read(row)?;
        let times = match price.each {
            Some(Each::Core) => row.cores(self.resources[0].1)?.get(),
            Some(Each::Node) | None => 1.0,
        };
        let per_hour = price.amount * times / price.hours.unwrap_or(1.0);
        let region = self.region.map(|it| row.text(it).to_owned()).filter(|it| !it.is_empty());
        Ok(Listing::Offer(InstanceType {
            region,
            ..InstanceType::new(row.text(self.name), size, per_hour)
        }))
    }
}

/// The cheapest offer of each type, from the rows so far.
#[derive(Default)]
struct Offers {
    types: Vec<InstanceType>,
    /// For each name, its place in `types` and its first line.
    places: HashMap<String, (usize, usize)>,
    /// The places of the types that have several prices.
    repeated: BTreeSet<usize>,
    /// Each reason for leaving rows out, with their number and the first line.
    left_out: Vec<(&'static str, usize, usize)>,
}

impl Offers {
    fn add(&mut self, row: Row, offer: InstanceType) -> Result<(), Error> {
        let Some(&(place, line)) = self.places.get(&offer.name) else {
            self.places.insert(offer.name.clone(), (self.types.len(), row.line()));
            self.types.push(offer);
            return check_types(self.types.len());
        };
        let known = &mut self.types[place];
        if known.size != offer.size && known.region == offer.region {
            let cause =
                format!("{} is also on line {line}, with another size", quoted(&offer.name));
            return Err(row.error(cause, "remove or rename one"));
        }
        if known.price != offer.price {
            self.repeated.insert(place);
        }
        // Beside a real price, one of zero stands for an offer that is paid for in some other way.
        if offer.price > 0.0 && (offer.price < known.price || known.price == 0.0) {
            *known = offer;
        }
        Ok(())
    }

    fn leave_out(&mut self, row: Row, reason: &'static str) {
        match self.left_out.iter_mut().find(|it| it.0 == reason) {
            Some((_, rows, _)) => *rows += 1,
            None => self.left_out.push((reason, 1, row.line())),
        }
    }

    fn notes(&self) -> Vec<String> {
        let left_out = self.left_out.iter().map(|(reason, rows, line)| {
            format!("Left out {} with {reason}, from line {line}.", counted(*rows, "row"))
        });
        let repeated = (!self.repeated.is_empty()).then(|| {
            let types = counted(self.repeated.len(), "type");
            format!("The list has several prices for {types}, and the cheapest is taken.")
        });
        let free = self.types.iter().find(|it| it.price == 0.0).map(|it| {
            format!("{} costs nothing. If it only lacks a price, empty its cell.", quoted(&it.name))
        });
        left_out.chain(repeated).chain(free).collect()
    }
}

/// The rows of `region`, or all if none is named.
fn rows_in<'table>(
    table: &'table Table,
    region: Option<&str>,
) -> Result<impl Iterator<Item = Row<'table>>, Error> {
    let columns = REGION.iter().filter_map(|name| table.column(&[name]).transpose());
    let columns = columns.collect::<Result<Vec<_>, _>>()?;
    let first = columns.first().copied();
    let is_in = move |row: &Row| {
        region.is_none_or(|name| columns.iter().any(|it| row.text(*it).eq_ignore_ascii_case(name)))
    };
    if let Some(name) = region.filter(|_| !table.rows().any(|row| is_in(&row))) {
        let column = first.ok_or_else(|| table.lacks(REGION))?;
        let all = BTreeSet::from_iter(table.rows().map(|row| row.text(column)));
        let all = all.into_iter().filter(|it| !it.is_empty()).take(MOST_LISTED).map(quoted);
        let remedy = format!("name one of {}", Vec::from_iter(all).join(", "));
        return Err(table.error(format!("no row is of the region {}", quoted(name)), remedy));
    }
    Ok(table.rows().filter(is_in))
}

impl Catalogue {
    /// Reads the name, the price and these `resources` of each type from the table at `path`. The
    /// first of them is the cores. With a `region`, only its rows count.
    pub(super) fn read(
        path: &Path,
        resources: &[Resource],
        region: Option<&str>,
    ) -> Result<Self, Error> {
        let names = resources.iter().flat_map(|it| it.names()).chain(NAME).copied();
        let known = Vec::from_iter(["name", "cores", "price", "cost"].into_iter().chain(names));
        let table = Table::read(path, &known, Limit::LARGE)?;
        let (columns, mut offers) = (Columns::find(&table, resources)?, Offers::default());
        let in_file = |error: Error| error.in_file(path.display());
        for row in rows_in(&table, region)? {
            match columns.listing(row)? {
                Listing::Offer(offer) => offers.add(row, offer).map_err(in_file)?,
                Listing::LeftOut(reason) => offers.leave_out(row, reason),
            }
        }
        if let (true, Some((reason, _, line))) = (offers.types.is_empty(), offers.left_out.first())
        {
            let cause = format!("no row is a type that can be rented: this one has {reason}");
            return Err(table.error(cause, "give each type a size and a price").at_line(*line));
        }
        let title = table.title(columns.prices.column);
        let source = (key(title) != "price").then(|| {
            format!("The price of an hour is worked out from the column {}.", quoted(title))
        });
        let notes = source.into_iter().chain(offers.notes()).collect();
        let mut catalogue = Self::new(offers.types).map_err(in_file)?;
        (catalogue.resources, catalogue.notes) = (resources.to_vec(), notes);
        Ok(catalogue)
    }

    /// Reads types of virtual machine: their cores, and their memory if that counts.
    pub(crate) fn of_vms(path: &Path, counts_memory: bool) -> Result<Self, Error> {
        Self::read(path, &Resource::ALL[..1 + usize::from(counts_memory)], None)
    }
}
