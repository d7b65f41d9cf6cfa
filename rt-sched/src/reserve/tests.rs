use fastrand::Rng;
use rt_core::Cores;

use super::drift::Drift;
use super::search::{Open, best_plan};
use super::*;
use crate::engine::audit::audited;
use crate::model::{Future, Span, Time};
use crate::rent::{self, InstanceType};

fn hours(hours: f64) -> Span {
    Span::from_secs_f64(3600.0 * hours)
}

/// Thousandths of a machine.
fn size(cpu: u64, memory: u64) -> Resources {
    Resources { cpu, memory, ..Resources::ZERO }
}

fn job(at: f64, length: f64, cpu: u64, memory: u64) -> Request {
    Request::new(Time::at(hours(at)), hours(length), size(cpu, memory))
}

fn workload(machines: usize, requests: Vec<Request>, favour: Favour) -> Workload {
    Workload::new(vec![Host::new(size(1000, 1000)); machines], requests, favour).unwrap()
}

/// The machine and the hour of each piece's start, after the engine's own audit.
fn starts(workload: &Workload, method: Method) -> Vec<Option<(usize, f64)>> {
    let outcome = audited(&workload.hosts, &workload.jobs, || Combined::new(workload, method));
    let first = |job| outcome.trace.iter().find(|change| change.job == job);
    (0..workload.jobs.len())
        .map(|job| first(job).map(|it| (it.slots[0].host, it.at.as_secs() / 3600.0)))
        .collect()
}

fn revenue(workload: &Workload, method: Method) -> f64 {
    (workload.play(method).unwrap().revenue * 1e4).round() / 1e4
}

#[test]
fn the_worked_example_earns_more_with_a_machine_reserved() {
    let jobs = [
        (0.0, 2.0, 600, 600),
        (0.1, 2.0, 600, 600),
        (0.2, 10.0, 500, 500),
        (0.3, 5.0, 400, 300),
        (0.4, 3.0, 300, 300),
    ];
    let workload =
        workload(2, jobs.map(|it| job(it.0, it.1, it.2, it.3)).to_vec(), Favour::default());
    let (plain, combined) = (Method::Plain(Rule::BestFit), Method::Combined(Rule::BestFit, 1));
    assert_eq!(
        starts(&workload, plain),
        [Some((0, 0.0)), Some((1, 0.1)), None, Some((0, 0.3)), Some((1, 0.4))]
    );
    assert_eq!(
        starts(&workload, combined),
        [Some((1, 0.0)), None, Some((0, 0.2)), Some((0, 0.3)), Some((1, 0.4))]
    );
    assert_eq!([plain, combined].map(|it| revenue(&workload, it)), [0.5512, 0.9464]);
    assert_eq!(workload.sweep(Rule::BestFit).unwrap().best().reserved, 1);
}

#[test]
fn dyn_reserve_moves_as_in_the_worked_example() {
    let mut drift = Drift::new(0.75);
    (drift.favoured, drift.other) = (75.0, 25.0);
    drift.see(10.0, true);
    assert!((drift.share - 0.79).abs() < 1e-12);
    drift.see(15.0, false);
    assert!((drift.share - 0.7525).abs() < 1e-12);
}

#[test]
fn a_planned_job_is_moved_to_make_room_for_one_that_can_wait_less() {
    let jobs = vec![
        job(0.0, 3.0, 1000, 1),
        job(0.0, 5.0, 1000, 1),
        job(1.0, 50.0, 1000, 1),
        job(2.0, 10.0, 1000, 1),
    ];
    let workload = workload(2, jobs, Favour::default());
    assert_eq!(starts(&workload, Method::Search)[2..], [Some((1, 5.0)), Some((0, 3.0))]);
    assert_eq!(workload.play(Method::Search).unwrap().unproved_steps, 0);
    let hasty = workload.with_budget(0);
    assert_eq!(starts(&hasty, Method::Search)[2..], [Some((0, 3.0)), None]);
    assert_eq!(hasty.play(Method::Search).unwrap().unproved_steps, 1);
}

#[test]
fn a_profile_is_tested_over_the_whole_run() {
    let second = |first: Profile, second: Profile, at: f64| {
        let jobs = [(0.0, first), (at, second)]
            .map(|(at, profile)| Request { profile, ..job(at, 2.0, 660, 1) });
        starts(&workload(1, jobs.to_vec(), Favour::default()), Method::Plain(Rule::FirstFit))[1]
            .map(|it| it.1)
    };
    assert_eq!(second(Profile::Falling, Profile::Rising, 0.0), Some(0.0));
    assert_eq!(second(Profile::Rising, Profile::Constant, 0.0), None, "it fits only at first");
    assert_eq!(second(Profile::Falling, Profile::Constant, 0.9), Some(1.0));
}

#[test]
fn jobs_that_are_not_urgent_queue_behind_and_pay_less_for_waiting() {
    let priced = |at, price, is_urgent| Request { price, is_urgent, ..job(at, 1.0, 1000, 1) };
    let jobs = vec![
        priced(0.0, 1.0, false),
        priced(0.0, 6.0, false),
        priced(0.0, 1.5, false),
        priced(0.95, 10.0, true),
    ];
    let earned = |late| {
        revenue(&workload(1, jobs.clone(), Favour::Urgent(late)), Method::Plain(Rule::MaxResidue))
    };
    assert_eq!(earned(Lateness::Inverse), 1.0 + 10.0 + 6.0 / 3.0 + 1.5 / 4.0);
    assert_eq!(earned(Lateness::Linear), 1.0 + 10.0 + (6.0 - 2.0));
}

#[test]
fn a_job_runs_as_its_set_of_virtual_machines_or_not_at_all() {
    let types = [("a", [5_000_000, 3], 0.5), ("b", [2_000_000, 4], 0.3)];
    let catalogue =
        Catalogue::new(types.map(|it| InstanceType::new(it.0, it.1, it.2)).to_vec()).unwrap();
    let catalogue = catalogue.on_machines([7_000_000, 7]).unwrap();
    let earned = |choose, machines| {
        let mut requests = vec![job(0.0, 1.0, 6000, 14)];
        assert!(Request::choose_vms(&mut requests, &catalogue, choose).unwrap());
        let workload =
            Workload::new(vec![Host::new(size(7000, 7)); machines], requests, Favour::default());
        revenue(&workload.unwrap(), Method::Plain(Rule::MaxResidue))
    };
    assert_eq!([3, 4].map(|machines| earned(rent::Method::Greedy, machines)), [0.0, 1.2]);
    assert_eq!(earned(rent::Method::Exact, 2), 1.2);
}

#[test]
fn fixed_sizes_round_a_job_up_to_the_cheapest_type_that_covers_it() {
    let jobs = vec![job(0.0, 1.0, 100, 50), job(0.0, 1.0, 50, 100), job(0.0, 1.0, 300, 10)];
    let fixed = workload(1, jobs, Favour::default()).in_fixed_vms().unwrap();
    let sizes: Vec<_> = fixed.requests.iter().map(|it| it.pieces[0]).collect();
    assert_eq!(sizes, [size(125, 62), size(125, 250), size(1000, 1000)]);
}

/// The least sum of starts, over every machine and every whole millisecond for every job.
fn brute_force(jobs: &[(Shape, u64)], free: &mut [[u64; 24]]) -> Option<u64> {
    let Some(((shape, latest), rest)) = jobs.split_first() else { return Some(0) };
    let mut best = None::<u64>;
    for (machine, start) in (0..free.len()).flat_map(|m| (0..=*latest).map(move |start| (m, start)))
    {
        let (during, before) =
            (start as usize..(start + shape.length.as_millis()) as usize, free[machine]);
        if before[during.clone()].iter().all(|free| *free >= shape.first.cpu) {
            free[machine][during].iter_mut().for_each(|free| *free -= shape.first.cpu);
            best = best.into_iter().chain(brute_force(rest, free).map(|sum| sum + start)).min();
            free[machine] = before;
        }
    }
    best
}

#[test]
fn the_constraint_step_agrees_with_brute_force() {
    let (mut rng, mut feasible) = (Rng::with_seed(5), 0);
    let at = |millis| Time::at(Span::millis(millis));
    for _ in 0..200 {
        let mut shape =
            || Shape::new(size(rng.u64(2..=10), 0), Span::millis(rng.u64(1..7)), Profile::Constant);
        let (fixed, shapes) = ([shape(), shape()], [shape(), shape(), shape(), shape()]);
        let (mut machines, mut free) = (vec![Future::new(size(10, 0)); 2], [[10; 24]; 2]);
        for (machine, shape) in fixed.iter().enumerate() {
            let start = rng.u64(0..3);
            machines[machine].take(shape, at(start));
            let during =
                free[machine][start as usize..].iter_mut().take(shape.length.as_millis() as usize);
            during.for_each(|free| *free -= shape.first.cpu);
        }
        let jobs = shapes.map(|shape| (shape, rng.u64(0..9)));
        let open = jobs.map(|(shape, latest)| {
            let option = |m: usize| Some((machines[m].earliest_for(&shape, at(0), at(latest))?, m));
            let mut options: Vec<_> = (0..2).filter_map(option).collect();
            options.sort();
            Open { shape, latest: at(latest), options }
        });
        let (plan, is_whole) = best_plan(at(0), &open, &machines, None, &mut 10_000);
        let sum = plan.map(|plan| plan.iter().map(|it| (it.1 - at(0)).as_millis()).sum());
        assert_eq!((sum, is_whole), (brute_force(&jobs, &mut free), true));
        feasible += usize::from(sum.is_some());
    }
    assert!((40..160).contains(&feasible), "{feasible}");
}

#[test]
fn no_method_overfills_a_machine_misses_a_deadline_or_puts_a_short_job_on_a_reserved_one() {
    let mut rng = Rng::with_seed(7);
    for round in 0..12 {
        let random = |_| {
            let mut request = job(
                f64::from(rng.u8(..40)) / 4.0,
                f64::from(rng.u8(1..20)) / 4.0,
                rng.u64(1..700),
                rng.u64(..700),
            );
            request.deadline = request.deadline + hours(f64::from(rng.u8(..4)));
            request.pieces.extend(vec![size(300, 200); rng.usize(..8).saturating_sub(5)]);
            request.profile =
                [Profile::Constant, Profile::Falling, Profile::Rising][rng.usize(..=round % 3)];
            Request { is_urgent: rng.bool(), ..request }
        };
        let favour =
            if round % 2 == 0 { Favour::default() } else { Favour::Urgent(Lateness::Inverse) };
        let (workload, rule) =
            (workload(4, (0..60).map(random).collect(), favour), Rule::ALL[round % 4]);
        let half = Fraction::clamped(0.5);
        for method in [
            Method::Plain(rule),
            Method::Search,
            Method::Combined(rule, 2),
            Method::Combined(rule, 4),
            Method::Dynamic(rule, half),
        ] {
            let starts = starts(&workload, method);
            for (request, pieces) in workload.requests.iter().zip(&workload.pieces) {
                let hour = starts[pieces.start].map(|it| it.1);
                assert!(starts[pieces.clone()].iter().all(|it| it.map(|it| it.1) == hour));
                assert!(
                    hour.is_none_or(|hour| Time::at(hours(hour)) <= favour.last_start(request))
                );
                if let (Method::Combined(_, reserved), false) = (method, favour.includes(request)) {
                    assert!(starts[pieces.clone()].iter().flatten().all(|it| it.0 >= reserved));
                }
            }
        }
    }
}

#[test]
fn a_log_is_told_what_does_not_fit_and_which_deadline_is_impossible() {
    let job = |cores, tasks| {
        Job::new(Time::ZERO, hours(1.0), Resources::cores(cores).with_memory(9)).with_tasks(tasks)
    };
    let early = job(1, 1).with_terms(|terms| terms.deadline = Some(Time::secs(60)));
    let (setup, mut notes) = (Setup::new(3, Cores::new(4.0).unwrap(), None), Vec::new());
    let requests =
        setup.requests(&[job(1, 10), job(5, 1), job(1, 13), early], false, &mut notes).unwrap();
    assert_eq!(requests[0].pieces, [4, 4, 2].map(Resources::cores));
    assert_eq!(
        notes[..2],
        [
            "Left out, as it fits no machine or needs more than all of them: job 2 and 1 more.",
            "Its deadline is impossible, even if it starts at once: job 4.",
        ]
    );
    let workload =
        Workload::new(vec![Host::new(Resources::cores(4)); 3], requests, Favour::default());
    assert_eq!(starts(&workload.unwrap(), Method::Search)[3], None);
    assert!(
        setup
            .requests(&[job(5, 1)], false, &mut notes)
            .unwrap_err()
            .cause()
            .contains("fits no machine")
    );
}

/// The revenues of fixed sizes, first fit, best fit, Combined with so many machines, and pure search,
/// for some `rows` of a log on ten machines of four cores.
fn on_log(name: &str, rows: Range<usize>, reserved: usize) -> Option<[f64; 5]> {
    let path = crate::input::real_input(name)?;
    let text = crate::input::read_text(&path, crate::input::Limit::LARGE).unwrap();
    let rows = text.lines().filter(|row| !row.starts_with(';')).take(rows.end).skip(rows.start);
    let part = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&part, Vec::from_iter(rows).join("\n")).unwrap();
    let log = crate::log::read(part.path()).unwrap();
    let workload = Setup::new(10, Cores::new(4.0).unwrap(), None).workload(&log).unwrap();
    let fixed = revenue(&workload, Method::FixedVms);
    let [first, best] = [Rule::FirstFit, Rule::BestFit].map(Method::Plain);
    let methods = [first, best, Method::Combined(Rule::BestFit, reserved), Method::Search];
    let [first, best, combined, search] = methods.map(|method| revenue(&workload, method));
    Some([fixed, first, best, combined, search])
}

#[test]
fn on_a_crowded_grid_planning_ahead_earns_more_as_the_dissertation_says() {
    let Some([_, _, best, combined, search]) = on_log("LCG.swf.gz", 94_020..94_620, 9) else {
        return;
    };
    assert!(1.1 * best < combined.min(search), "{best} {combined} {search}");
}

#[test]
fn among_wide_jobs_reserving_earns_less_against_the_dissertation() {
    let log = "KTH-SP2-1996-2.1-cln.swf.gz";
    let Some([fixed, first, best, combined, _]) = on_log(log, 0..1476, 2) else { return };
    assert!(fixed < first && first < best && combined < best, "{fixed} {first} {best} {combined}");
}
