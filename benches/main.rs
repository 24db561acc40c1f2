//! The speed and memory goals. `cargo bench -- NAME...` runs some; docs/performance.md has the method.

#[allow(dead_code, unused_imports)]
#[path = "../tests/it/support/mod.rs"]
mod support;

mod binaries;
mod bisect;
mod cmake;
mod containers;
mod edit;
#[path = "../src/median.rs"]
mod median;
mod runs;
mod sandboxes;
mod shards;
mod speed;
mod traces;

use std::process::Stdio;
use std::time::Instant;

use support::{BIN, Project};

/// Wall time in seconds, and peak resident memory in MB.
#[derive(Clone, Copy)]
struct Cost {
    seconds: f64,
    mb: f64,
}

/// Runs a command line once, which must exit with `code`, and gives its stdout too.
fn once(project: &Project, line: &str, code: i32) -> (Cost, String) {
    let peak = project.aside.join("peak");
    let words = shlex::split(&line.replacen("$P", BIN, 1)).unwrap();
    let mut command = project.program("/usr/bin/time");
    command.args(["-q", "-f", "%M", "-o"]).arg(&peak).args(words).stderr(Stdio::inherit());
    let began = Instant::now();
    let output = command.output().unwrap();
    let seconds = began.elapsed().as_secs_f64();
    let stdout = String::from_utf8(output.stdout).unwrap();
    assert_eq!(output.status.code(), Some(code), "{line}\n{stdout}");
    let kib: f64 = std::fs::read_to_string(peak).unwrap().trim().parse().unwrap();
    (Cost { seconds, mb: kib * 1024.0 / 1e6 }, stdout)
}

/// The median of three for each of `N` measures, which take turns so that they share any noise.
fn medians<const N: usize>(measure: impl Fn(usize) -> Cost) -> [Cost; N] {
    medians_of(3, measure)
}

fn medians_of<const N: usize>(rounds: usize, measure: impl Fn(usize) -> Cost) -> [Cost; N] {
    let all: Vec<[Cost; N]> = (0..rounds).map(|_| std::array::from_fn(&measure)).collect();
    std::array::from_fn(|index| {
        let mut costs: Vec<_> = all.iter().map(|round| round[index]).collect();
        costs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        costs[rounds / 2]
    })
}

fn time<const N: usize>(project: &Project, lines: [&str; N]) -> [Cost; N] {
    medians(|index| once(project, lines[index], 0).0)
}

fn show(what: &str, cost: Cost) {
    println!("  {what:58} {:8.3} s {:7.0} MB", cost.seconds, cost.mb);
}

fn goal(what: &str, value: f64, limit: f64) {
    println!(
        "  {what:58} {value:8.3}   (goal: at most {limit:.2}; {})",
        if value <= limit { "met" } else { "MISSED" }
    );
}

fn main() {
    let all: &[(&str, fn())] = &[
        ("cases", runs::cases),
        ("excuses", runs::excuses),
        ("causes", runs::causes),
        ("loading", runs::loading),
        ("recorded", runs::recorded),
        ("fleet", runs::fleet),
        ("page", runs::page),
        ("polars", traces::polars),
        ("scaling", traces::scaling),
        ("streaming", traces::streaming),
        ("rocpd", traces::rocpd),
        ("by_kernel", traces::by_kernel),
        ("kernels", binaries::kernels),
        ("arrays", binaries::saved_arrays),
        ("history", runs::history),
        ("speed", speed::error_rates),
        ("bisect", bisect::error_rates),
        ("logs", containers::logs),
        ("overhead", containers::overhead),
        ("parallel", containers::parallel),
        ("source", containers::source),
        ("apptainer", containers::apptainer),
        ("shards", shards::balance),
        ("prepare", containers::prepare),
        ("edit", edit::rerun),
        ("cmake", cmake::rerun),
        ("warm", containers::warm),
        ("host", sandboxes::host),
        ("artifacts", sandboxes::artifacts),
        ("follow", containers::follow),
        ("matrix", runs::matrix),
    ];
    let wanted: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    for (name, bench) in
        all.iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|own| own == name))
    {
        println!("{name}");
        bench();
    }
}
