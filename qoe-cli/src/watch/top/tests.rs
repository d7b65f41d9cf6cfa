//! The screen, drawn into a buffer.

use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::crossterm::event::KeyCode;
use rt_control::{Status, Time};
use serde_json::{Value, json};

use super::draw::draw;
use super::view::View;

fn job(name: &str) -> Value {
    json!({
        "name": name, "done": 432, "total": 1000, "rate_per_s": 12.3, "eta_s": 47, "cpu_cores": 0.49,
        "resident_bytes": 130_023_424, "allocation": {"cpu_cores": 0.5, "memory_bytes": 1 << 30},
        "checkpoint": {"generation": 3, "time": Time::at(875.0)},
        "decision": {"time": Time::at(990.0), "text": "it gains least from CPU"},
    })
}

fn statuses(all: Value) -> Vec<Status> {
    serde_json::from_value(all).unwrap()
}

fn view(all: Value) -> View {
    let mut view = View::new(None);
    view.update(statuses(all));
    view
}

fn screen(view: &mut View, width: u16, height: u16) -> Vec<String> {
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    let frame = terminal.draw(|frame| draw(frame, view, Time::at(1000.0))).unwrap();
    let lines = frame.buffer.content.chunks(width.max(1).into());
    lines
        .map(|cells| String::from_iter(cells.iter().map(|it| it.symbol())).trim_end().to_owned())
        .collect()
}

#[test]
fn a_plain_terminal_has_every_figure_and_the_decision() {
    let lines = screen(&mut view(json!([job("wing")])), 80, 24);
    let row = Vec::from_iter(lines[2].split_whitespace()).join(" ");
    assert_eq!(row, "wing running 43.2% 12.3/s 47s 49%/50% 124M/1.0G 2min ago");
    assert!(
        lines.contains(&"decision    10s ago: it gains least from CPU".to_owned()),
        "{lines:#?}"
    );
}

#[test]
fn any_size_can_be_drawn_and_a_name_stays_text() {
    let mut odd = job(&"\x1b[2J語".repeat(30));
    (odd["total"], odd["eta_s"], odd["cpu_cores"]) = (json!(0), json!(1e300), json!(-1e300));
    let mut view = view(json!([odd, {"name": "", "kind": "supervisor", "jobs": [job("a"), {}]}]));
    view.press(KeyCode::End);
    for (width, height) in
        [0, 1, 2, 9, 13, 30, 80, 400].into_iter().flat_map(|w| [0, 1, 2, 4, 13, 40].map(|h| (w, h)))
    {
        assert!(!screen(&mut view, width, height).concat().contains('\x1b'));
    }
    assert!(screen(&mut view, 30, 1)[0].starts_with("\\u{1b}[…  running"));
}

#[test]
fn among_a_thousand_jobs_the_stalled_one_comes_first_and_the_selection_stays_with_its_job() {
    let mut jobs = Vec::from_iter((0..1000).map(|n| job(&format!("job{n:04}"))));
    jobs[700]["stalled"] = json!(true);
    let share = |jobs: &[Value]| json!([{"name": "lab", "kind": "supervisor", "jobs": jobs}]);
    let mut view = view(share(&jobs));
    let lines = screen(&mut view, 120, 30);
    assert!(lines[0].starts_with("qoe  999 running, 1 stalled"), "{}", lines[0]);
    assert!(lines[3].starts_with("  job0700  stalled"), "{}", lines[3]);

    view.press(KeyCode::End);
    view.press(KeyCode::Up);
    view.update(statuses(share(&jobs[500..])));
    let lines = screen(&mut view, 120, 30);
    assert!(
        lines[29].ends_with("-500 of 501") && lines.iter().any(|it| it.starts_with(" job0998 ─"))
    );
}
