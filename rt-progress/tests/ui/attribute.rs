use rt_progress::progress;

#[progress(weight = 2)]
fn unknown_argument() {}

#[progress(name = "a", name = "b")]
fn repeated_argument() {}

#[progress(relevance)]
fn missing_value() {}

#[progress(name = relax)]
fn unquoted_name() {}

#[progress(name = "")]
fn empty_name() {}

#[progress(name = "\x1b[2J")]
fn control_character() {}

#[progress(relevance = -1.0)]
fn negative_relevance() {}

#[progress(relevance = "high")]
fn relevance_as_text() {}

#[progress(units = -1)]
fn negative_units() {}

#[progress(units = seconds)]
fn fractional_units(seconds: f64) {}

#[progress]
const fn constant() {}

#[progress]
fn endless() -> ! {
    loop {}
}

trait Solver {
    #[progress]
    fn step(&self);
}

#[progress]
struct State {
    best: f64,
}

#[progress(units = 2)]
struct Tag;

#[progress]
enum Other {}

fn main() {
    unknown_argument(); // No second error: the function is still there.
}
