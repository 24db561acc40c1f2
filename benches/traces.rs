//! Reading and scoping.

use crate::support::generate::{Layout, Process};
use crate::support::{Project, has, repo};
use crate::{Cost, goal, medians, once, show, time};

fn scope(folder: &str) -> String {
    format!("$P trace {folder} --region probe_region")
}

/// Writes a trace, and returns its size in words.
fn write(project: &Project, folder: &str, layout: Layout, process: &Process) -> String {
    process.write(layout, &project.dir.join(folder));
    project.sh(&format!("sync; du -s --si {folder} | cut -f1"))
}

pub fn polars() {
    let project = Project::new();
    let size = write(&project, "t", Layout::Csv7, &Process::steady(1_000_000, 3, 1000));
    let script = repo("benches/polars_scope.py");
    let [ours, eager, streaming] = medians(|index| {
        let Some(engine) = [None, Some("in-memory"), Some("streaming")][index] else {
            let (cost, said) = once(&project, &scope("t"), 0);
            has(&said, "(500000 of 1000000)");
            return cost;
        };
        // Polars is charged for its query alone, and not for starting Python.
        let (cost, said) =
            once(&project, &format!("python3 {} t probe_region {engine}", script.display()), 0);
        has(&said, "500000 of 1000000");
        Cost { seconds: said.split_whitespace().last().unwrap().parse().unwrap(), ..cost }
    });
    show(&format!("probegate, {size}"), ours);
    show("Polars, in-memory engine", eager);
    show("Polars, streaming engine", streaming);
    goal(
        "our time over Polars' best",
        ours.seconds / eager.seconds.min(streaming.seconds),
        1.0 / 1.5,
    );
    goal("our memory over Polars' best", ours.mb / eager.mb.min(streaming.mb), 1.0 / 3.0);
}

pub fn scaling() {
    for ranges in [1000, 100_000] {
        let project = Project::new();
        write(&project, "small", Layout::Csv7, &Process::steady(100_000, 3, ranges / 10));
        write(&project, "large", Layout::Csv7, &Process::steady(1_000_000, 3, ranges));
        let [small, large] = time(&project, [&scope("small"), &scope("large")]);
        show(&format!("100,000 dispatches, {} ranges", ranges / 10), small);
        show(&format!("1,000,000 dispatches, {ranges} ranges"), large);
        goal("ten times the rows cost", large.seconds / small.seconds, 13.0);
    }
}

pub fn streaming() {
    for layout in [Layout::Json7, Layout::Rocpd] {
        let project = Project::new();
        let sizes = [("few", 1), ("many", 10)].map(|(name, calls)| {
            write(&project, name, layout, &Process::steady(100_000, calls, 100))
        });
        let [few, many] = time(&project, [&scope("few"), &scope("many")]);
        show(&format!("{layout:?}, 100,000 dispatches and calls, {}", sizes[0]), few);
        show(&format!("{layout:?}, ten times the calls, {}", sizes[1]), many);
        goal("memory grows by", many.mb / few.mb, 1.2);
    }
}

pub fn rocpd() {
    let project = Project::new();
    let size = write(&project, "t", Layout::Rocpd, &Process::steady(500_000, 3, 1));
    let query = format!("python3 {} t probe_region", repo("benches/sqlite_scope.py").display());
    let [ours, views] = medians(|index| {
        let (cost, said) = once(&project, [&scope("t"), &query][index], 0);
        has(&said, ["250000 of 500000", "250000 inside"][index]);
        match index {
            0 => cost,
            _ => Cost { seconds: said.split_whitespace().last().unwrap().parse().unwrap(), ..cost },
        }
    });
    show(&format!("probegate, {size}"), ours);
    show("SQLite, over the views", views);
    goal("our time over the query's", ours.seconds / views.seconds, 1.0 / 1.5);
}

pub fn by_kernel() {
    let project = Project::new();
    write(&project, "t", Layout::Csv7, &Process::steady(1_000_000, 3, 1000));
    let [plain, by_kernel] = time(&project, [&scope("t"), &(scope("t") + " --by-kernel")]);
    show("1,000,000 dispatches", plain);
    show("with --by-kernel", by_kernel);
    goal("their ratio", by_kernel.seconds / plain.seconds, 1.15);
}
