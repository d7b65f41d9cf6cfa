//! Line plots for the manual.

use std::error::Error;
use std::fs;
use std::ops::Range;
use std::path::Path;

use plotters::coord::ranged1d::{AsRangedCoord, ValueFormatter};
use plotters::prelude::*;

/// From Okabe and Ito's palette, which colour-blind readers can tell apart, then grey.
const COLOURS: [RGBColor; 8] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
    RGBColor(140, 140, 140),
];
const CHART_WIDTH: u32 = 640;
const FONT: (&str, u32) = ("sans-serif", 17);

type Outcome<T> = Result<T, Box<dyn Error>>;

/// A plot of up to eight lines, with a legend beside it.
///
/// ```no_run
/// benches::Plot::new("Cost of a request", "constraints", "ns")
///     .log_x()
///     .line("closures", [(1.0, 3.0), (50.0, 61.0), (300.0, 350.0)])
///     .save("constraints")?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Plot {
    title: String,
    x: Axis,
    y: Axis,
    lines: Vec<(String, Vec<(f64, f64)>)>,
}

#[derive(Clone, Debug)]
struct Axis {
    label: String,
    log: bool,
}

impl Axis {
    /// A range that holds `values` with a margin. A linear one includes zero.
    fn range(&self, values: impl Iterator<Item = f64>) -> Outcome<Range<f64>> {
        let (mut low, mut high) = (f64::INFINITY, f64::NEG_INFINITY);
        for value in values {
            if !value.is_finite() || (self.log && value <= 0.0) {
                return Err(format!("the axis `{}` cannot show {value}", self.label).into());
            }
            (low, high) = (low.min(value), high.max(value));
        }
        if low > high {
            return Err("the plot has no points".into());
        }
        Ok(if self.log {
            low / 1.25..high * 1.25
        } else if low == 0.0 && high == 0.0 {
            0.0..1.0
        } else {
            low.min(0.0) * 1.05..high.max(0.0) * 1.05
        })
    }
}

impl Plot {
    /// An empty plot with linear axes.
    pub fn new(title: &str, x_label: &str, y_label: &str) -> Self {
        let axis = |label: &str| Axis { label: label.to_owned(), log: false };
        Self { title: title.to_owned(), x: axis(x_label), y: axis(y_label), lines: Vec::new() }
    }

    /// Makes the horizontal axis logarithmic.
    pub fn log_x(mut self) -> Self {
        self.x.log = true;
        self
    }

    /// Makes the vertical axis logarithmic.
    pub fn log_y(mut self) -> Self {
        self.y.log = true;
        self
    }

    /// Adds a line through `points`, each marked with a dot.
    pub fn line(mut self, name: &str, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        self.lines.push((name.to_owned(), points.into_iter().collect()));
        self
    }

    /// Writes `docs/img/<name>.svg` in the checkout.
    ///
    /// Fails without points, with too many lines, or with a point that an axis cannot show.
    pub fn save(&self, name: &str) -> Outcome<()> {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("docs").join("img");
        let (path, svg) = (folder.join(format!("{name}.svg")), self.svg()?);
        let written = fs::create_dir_all(folder).and_then(|()| fs::write(&path, svg));
        Ok(written.map_err(|error| format!("cannot write {}: {error}", path.display()))?)
    }

    fn svg(&self) -> Outcome<String> {
        if self.lines.len() > COLOURS.len() {
            return Err(format!("a plot holds {} lines at most; split it", COLOURS.len()).into());
        }
        let points = || self.lines.iter().flat_map(|(_, points)| points);
        let x = self.x.range(points().map(|point| point.0))?;
        let y = self.y.range(points().map(|point| point.1))?;
        let mut svg = String::new();
        match (self.x.log, self.y.log) {
            (false, false) => self.draw(&mut svg, x, y),
            (false, true) => self.draw(&mut svg, x, y.log_scale()),
            (true, false) => self.draw(&mut svg, x.log_scale(), y),
            (true, true) => self.draw(&mut svg, x.log_scale(), y.log_scale()),
        }?;
        Ok(svg)
    }

    fn draw<X, Y>(&self, svg: &mut String, x: X, y: Y) -> Outcome<()>
    where
        X: AsRangedCoord<Value = f64, CoordDescType: ValueFormatter<f64>>,
        Y: AsRangedCoord<Value = f64, CoordDescType: ValueFormatter<f64>>,
    {
        let longest = self.lines.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
        let size = (CHART_WIDTH + 40 + 8 * longest as u32, 420);
        let page = SVGBackend::with_string(svg, size).into_drawing_area();
        page.fill(&WHITE)?;
        let (left, legend) = page.split_horizontally(CHART_WIDTH);
        let mut chart = ChartBuilder::on(&left)
            .caption(&self.title, (FONT.0, 21))
            .margin(14)
            .x_label_area_size(46)
            .y_label_area_size(66)
            .build_cartesian_2d(x, y)?;
        let tick = |value: &f64| ((value * 1e9).round() / 1e9).to_string();
        chart
            .configure_mesh()
            .x_desc(&self.x.label)
            .y_desc(&self.y.label)
            .x_label_formatter(&tick)
            .y_label_formatter(&tick)
            .label_style(FONT)
            .light_line_style(TRANSPARENT)
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.12))
            .draw()?;
        for (((name, points), colour), top) in
            self.lines.iter().zip(COLOURS).zip((56..).step_by(24))
        {
            let style = colour.filled().stroke_width(2);
            chart.draw_series(LineSeries::new(points.iter().copied(), style).point_size(3))?;
            legend.draw(&PathElement::new([(0, top + 6), (20, top + 6)], style))?;
            legend.draw(&Text::new(name.as_str(), (28, top), FONT))?;
        }
        Ok(page.present()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plot_has_its_labels_legend_and_decades() {
        let plot = Plot::new("Cost", "constraints", "ns").log_x().log_y();
        let plot = plot.line("a < b", [(1.0, 2.0), (50.0, 70.0), (300.0, 1500.0)]);
        let svg = plot.line("one shared limit", [(1.0, 4.0), (300.0, 4.2)]).svg().unwrap();
        for text in ["Cost", "constraints", "a &lt; b", "one shared limit", "10", "1000"] {
            assert!(svg.lines().any(|line| line == text), "no {text} in {svg}");
        }
    }

    #[test]
    fn what_cannot_be_drawn_is_refused() {
        let plot = Plot::new("Cost", "constraints", "ns").log_y();
        assert_eq!(plot.svg().unwrap_err().to_string(), "the plot has no points");
        let error = plot.line("free", [(1.0, 0.0)]).svg().unwrap_err();
        assert_eq!(error.to_string(), "the axis `ns` cannot show 0");
    }
}
