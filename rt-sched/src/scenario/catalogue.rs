//! What is on offer: the classes, the types with their prices, and the images.

use std::sync::Arc;

use rt_core::{Bytes, Fraction};
use rt_policy::file::{Fault, Parsed};
use rt_policy::share::utility::{STEPS, Utility};
use rt_policy::share::{Class, Slowdown};
use serde::Serialize;

use super::files::Files;
use super::keys;
use super::section::{self, Section, Value, count, named};
use crate::model::Resources;

/// Every list by class is in this order.
pub(super) const CLASSES: [(&str, Class); 3] =
    [("high", Class::High), ("medium", Class::Medium), ("low", Class::Low)];
pub(super) const MOST_CORES: u64 = 100_000;
const MOST_NAMES: usize = 1000;

/// What one task asks for, and pays.
#[derive(Clone, Debug)]
pub(super) struct Size {
    /// Its place among the types.
    pub(super) type_index: Option<usize>,
    pub(super) cores: u64,
    pub(super) power: u64,
    /// All but its CPU.
    pub(super) rest: Resources,
    /// For a core and an hour, by class.
    prices: Option<[f64; 3]>,
    pub(super) slowdown: Arc<Slowdown>,
    pub(super) image: Option<u32>,
}

impl Default for Size {
    fn default() -> Self {
        Self {
            type_index: None,
            cores: 1,
            power: Resources::CORE,
            rest: Resources::ZERO,
            prices: None,
            slowdown: Arc::default(),
            image: None,
        }
    }
}

#[derive(Debug)]
pub(super) struct Catalogue {
    /// Each class's share of a price that is one number.
    price_shares: [f64; 3],
    pub(super) utilities: [Utility; 3],
    pub(super) types: Vec<(String, Size)>,
    pub(super) images: Vec<(String, Bytes)>,
}

/// One line of the table by which a client compares providers.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Price {
    /// The type's name.
    #[serde(rename = "type")]
    pub type_name: String,
    /// The class's name.
    pub class: &'static str,
    /// In each range of degradation, what an hour of the type's whole power costs: its price times the
    /// class's utility. A VM pays this for the share that it is given.
    pub price_per_hour: [f64; STEPS.len() + 1],
}

impl Catalogue {
    pub(super) fn read(top: &Section, files: &mut Files) -> Parsed<Self> {
        let mut catalogue = Self {
            price_shares: CLASSES.map(|(_, class)| class.price()),
            utilities: CLASSES.map(|(_, class)| Utility::of(class)),
            types: Vec::new(),
            images: Vec::new(),
        };
        if let Some(classes) = top.section("classes", keys::CLASSES)? {
            for (index, (name, _)) in CLASSES.iter().enumerate() {
                let Some(class) = classes.section(name, keys::CLASS)? else { continue };
                let share = |text: &str| section::share(text).map(Fraction::get);
                class.set(&mut catalogue.price_shares[index], "price", share)?;
                if let Some(value) = class.get("utility") {
                    catalogue.utilities[index] = read_utility(value)?;
                }
            }
        }
        for image in top.names("images", MOST_NAMES)? {
            catalogue.images.push((image.key.to_owned(), Bytes::new(image.parse(section::bytes)?)));
        }
        for (index, value) in top.names("types", MOST_NAMES)?.into_iter().enumerate() {
            let size = Size { type_index: Some(index), ..Size::default() };
            let size = catalogue.amend(size, &value.section(keys::SIZE)?, files)?;
            catalogue.types.push((value.key.to_owned(), size));
        }
        Ok(catalogue)
    }

    /// `size`, with what `section` says instead.
    pub(super) fn amend(
        &self,
        mut size: Size,
        section: &Section,
        files: &mut Files,
    ) -> Parsed<Size> {
        section.set(&mut size.cores, "cores", count(1, MOST_CORES))?;
        section.set(&mut size.power, "power", section::power)?;
        section.set(&mut size.rest.memory, "memory", section::bytes)?;
        section.set(&mut size.rest.disk, "disk", section::bytes)?;
        section.set(&mut size.rest.network, "network", section::rate)?;
        section.set(&mut size.slowdown, "profile", |text| files.profile(text))?;
        section.set(&mut size.image, "image", |text| {
            let names = self.images.iter().zip(0..).map(|((name, _), at)| (name.as_str(), at));
            named(text, "image", "images", &Vec::from_iter(names)).map(Some)
        })?;
        match section.get("price_per_core_hour") {
            None => {}
            Some(value) if value.is_scalar() => {
                let price = value.parse(section::price)?;
                size.prices = Some(self.price_shares.map(|share| share * price));
            }
            Some(value) => {
                let (by_class, mut prices) = (value.section(keys::PRICES)?, [0.0; 3]);
                for (price, (name, _)) in prices.iter_mut().zip(CLASSES) {
                    by_class.set(price, name, section::price)?;
                }
                size.prices = Some(prices);
            }
        }
        Ok(size)
    }

    pub(super) fn of_type(&self, name: &str) -> Parsed<Size> {
        let names = Vec::from_iter(self.types.iter().map(|(name, size)| (name.as_str(), size)));
        named(name, "type", "types", &names).cloned()
    }

    /// What a core of `size` pays an hour. By default that is what the supervisor charges.
    pub(super) fn core_price(&self, size: &Size, class: usize) -> f64 {
        let standard_cores = size.power as f64 / Resources::CORE as f64;
        size.prices.map_or(self.price_shares[class] * standard_cores, |prices| prices[class])
    }

    pub(super) fn prices(&self) -> Vec<Price> {
        let of_type = |(name, size): &(String, Size)| {
            [0, 1, 2].map(|class| {
                let price = self.core_price(size, class) * size.cores as f64;
                // Rounded, so that JSON does not show the error in the last bit of a product.
                let worth = |utility: f64| (price * utility * 1e9).round() / 1e9;
                let price_per_hour = self.utilities[class].by_range().map(worth);
                Price { type_name: name.clone(), class: CLASSES[class].0, price_per_hour }
            })
        };
        self.types.iter().flat_map(of_type).collect()
    }
}

fn read_utility(value: Value) -> Parsed<Utility> {
    let shares = value.one_or_more()?.into_iter().map(|item| item.parse(section::share));
    let utility = shares.collect::<Parsed<Vec<_>>>()?.try_into().ok().and_then(Utility::new);
    utility.ok_or_else(|| {
        value.node.blame(Fault::new(
            "`utility` takes five percentages that start at 100% and never rise",
            "write one for each 20% of degradation, as in `[100%, 100%, 80%, 60%, 40%]`",
        ))
    })
}
