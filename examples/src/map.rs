//! A fractal landscape in square tiles, and the views that people ask for.

/// The points along each side of a tile.
const SIDE: usize = 64;

/// The layers of noise in the landscape, each twice as fine as the one before.
const OCTAVES: u32 = 6;

/// The tiles along each side of a view.
const VIEW: u32 = 4;

/// The column and row of a tile.
pub type Place = (u32, u32);

/// Heights, row by row.
pub type Tile = Vec<f32>;

/// The tiles of a view of a map with `side` tiles along each side, which is at least 4.
///
/// As on a map server, most views are near the centre, and a few are anywhere.
pub fn view(number: u64, side: u32) -> impl Iterator<Item = Place> {
    let draw = |which: u64| 2.0 * unit(number.wrapping_mul(3).wrapping_add(which)) - 1.0;
    let reach = draw(0) * draw(0);
    let corner = |which| ((1.0 + reach * draw(which)) / 2.0 * (side - VIEW) as f32) as u32;
    let (left, top) = (corner(1), corner(2));
    (0..VIEW * VIEW).map(move |index| (left + index % VIEW, top + index / VIEW))
}

/// Computes the heights of a tile.
pub fn tile((column, row): Place) -> Tile {
    let height = |index: usize| {
        let x = u64::from(column) * SIDE as u64 + (index % SIDE) as u64;
        let y = u64::from(row) * SIDE as u64 + (index / SIDE) as u64;
        (1..=OCTAVES).map(|octave| noise(x, y, octave) * (1 << octave) as f32).sum()
    };
    (0..SIDE * SIDE).map(height).collect()
}

/// The total brightness of a tile, under a sun that moves with `time`.
pub fn shade(tile: &[f32], time: u64) -> u64 {
    let (east, south) = (unit(time) - 0.5, unit(!time) - 0.5);
    let brightness = |((here, right), below): ((&f32, &f32), &f32)| {
        let (dx, dy) = (right - here, below - here);
        let facing = (1.0 - dx * east - dy * south) / (1.0 + dx * dx + dy * dy).sqrt();
        u64::from((facing * 200.0) as u8)
    };
    tile.iter().zip(&tile[1..]).zip(&tile[SIDE..]).map(brightness).sum()
}

/// Random heights at every 2^`octave` points, and straight lines between them.
fn noise(x: u64, y: u64, octave: u32) -> f32 {
    let at = |dx, dy| unit(((x >> octave) + dx) << 34 | ((y >> octave) + dy) << 4 | octave as u64);
    let between = |from: f32, to: f32, position: u64| {
        from + (to - from) * (position % (1 << octave)) as f32 / (1 << octave) as f32
    };
    between(between(at(0, 0), at(1, 0), x), between(at(0, 1), at(1, 1), x), y)
}

/// A number from 0 to 1 that looks random, by the mixing function of SplitMix64.
fn unit(seed: u64) -> f32 {
    let mix = |value: u64, shift: u32, factor: u64| (value ^ (value >> shift)).wrapping_mul(factor);
    let mixed = mix(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15), 30, 0xbf58_476d_1ce4_e5b9);
    (mix(mixed, 27, 0x94d0_49bb_1331_11eb) >> 40) as f32 / (1 << 24) as f32
}
