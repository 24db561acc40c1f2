//! Rule 2: a step wrote a file if that changed after the step started, wherever the file lies.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Child;
use std::sync::mpsc;

use super::case::{Backend, Case};
use crate::support::wait_for;

on_every_backend!(
    only_a_write_counts_in_the_workspace,
    only_a_write_counts_in_a_shared_folder,
    only_a_write_counts_in_a_cache,
    a_file_of_prepare_that_names_its_folder_does_not_count,
    the_job_before_cannot_write_the_file,
    a_job_that_runs_meanwhile_cannot_write_the_file,
    another_run_cannot_write_the_file,
    a_link_to_an_old_file_does_not_count,
    two_folders_that_were_swapped_are_changed,
    a_change_in_a_folder_that_cannot_be_read_is_seen,
);

/// `prepare` leaves `FOLDER/NAME.out` for each gate, which the gate is expected to write again.
fn only_a_write_counts(mut case: Case, folder: &str, ending: &str) {
    let scripts = [
        ("idle", "true"),
        ("chmod", "chmod 600 $file || true"),
        ("same", "echo old >$file"),
        ("other", "echo new >$file"),
        ("disguised", "echo new >$file; touch -d 2001-01-01 $file"),
    ];
    let mut prepare = format!("mkdir -p {folder}\n");
    for (name, script) in scripts {
        let file = format!("{folder}/{name}.out");
        prepare += &format!("echo old >{file}\n");
        case.gate_that_must_write(
            name,
            &format!("{folder}/{name}.{ending}"),
            &format!("file={file}; {script}"),
        );
    }
    case.prepare(&format!("{prepare}touch -d 2001-01-01 {folder}/disguised.out"));
    assert_eq!(case.run("--parallel 2").exits(1).red(), ["t/idle/files", "t/chmod/files"]);
    assert_eq!(case.read(&format!("../out/t/other/files/{folder}/other.out")), "new\n");
}

fn only_a_write_counts_in_the_workspace(backend: Backend) {
    for ending in ["out", "*"] {
        only_a_write_counts(Case::new(backend), "results", ending);
    }
}

fn only_a_write_counts_in_a_shared_folder(backend: Backend) {
    let mut case = Case::new(backend);
    case.shared_folder("results");
    only_a_write_counts(case, "results", "out");
}

fn only_a_write_counts_in_a_cache(backend: Backend) {
    let mut case = Case::new(backend);
    case.cache("build", "build");
    only_a_write_counts(case, "build/lib", "*");
}

fn a_file_of_prepare_that_names_its_folder_does_not_count(backend: Backend) {
    let mut case = Case::new(backend);
    case.prepare("mkdir build; pwd >build/commands.json");
    for name in ["a", "b"] {
        case.gate_that_must_write(name, "build/*.json", "sleep 1");
    }
    assert_eq!(case.run("--parallel 2").exits(1).red(), ["t/a/files", "t/b/files"]);
}

fn the_job_before_cannot_write_the_file(backend: Backend) {
    let mut case = Case::small(backend);
    case.shared_folder("results");
    case.gate_that_must_write("real", "results/report", "sleep 2; echo passed >results/report");
    case.gate_that_must_write("idle", "results/report", "true");
    assert_eq!(case.run("--parallel 1").exits(1).red(), ["t/idle/files"]);
}

/// Two gates that go on until they have met: `writer` keeps writing a file that `idle` must write.
struct Race {
    signals: String,
}

impl Race {
    fn new(case: &mut Case, expected: &str) -> Self {
        case.shared_folder("results");
        let signals = case.signals();
        let until_met = |name: &str, step: &str| {
            format!(
                "touch {signals}/{name}
                for _ in $(seq 1500); do [ ! -e {signals}/met ] || break; {step}; sleep 0.1; done"
            )
        };
        let write = "echo x >results/report";
        case.gate("writer", &format!("{}; {write}", until_met("writer", write)));
        let idle = format!("{}; sleep 0.5", until_met("idle", "true"));
        case.gate_that_must_write("idle", expected, &idle);
        Self { signals }
    }

    /// Fails unless both gates run at once, or one is kept waiting for the other. Then they may end.
    fn require_overlap<const N: usize>(&self, runs: [&mut Child; N]) {
        let (lines, printed) = mpsc::channel();
        for run in runs {
            let stdout = BufReader::new(run.stdout.take().unwrap());
            let lines = lines.clone();
            std::thread::spawn(move || {
                for line in stdout.lines() {
                    let _ = lines.send(line.unwrap());
                }
            });
        }
        let signal = |name| Path::new(&self.signals).join(name);
        wait_for("the two jobs to overlap", || {
            let is_waiting = printed.try_iter().any(|line| line.contains("waiting, since a job"));
            is_waiting || (signal("writer").exists() && signal("idle").exists())
        });
        std::fs::write(signal("met"), "").unwrap();
    }
}

fn idle_is_red_beside_a_writer(mut case: Case, expected: &str) {
    let race = Race::new(&mut case, expected);
    let mut run = case.start("run --parallel 2 --out ../out");
    let pid = run.id();
    race.require_overlap([&mut run]);
    assert_eq!(case.finish(run, "../out").exits(1).red(), ["t/idle/files"]);
    assert_eq!(case.leftovers(pid), "");
}

fn a_job_that_runs_meanwhile_cannot_write_the_file(backend: Backend) {
    idle_is_red_beside_a_writer(Case::small(backend), "results/report");
}

#[test]
fn a_job_that_runs_meanwhile_cannot_write_a_file_behind_a_link() {
    let case = Case::small(Backend::Host);
    case.sh("ln -s results link");
    idle_is_red_beside_a_writer(case, "link/report");
}

fn another_run_cannot_write_the_file(backend: Backend) {
    let mut case = Case::small(backend);
    let race = Race::new(&mut case, "results/report");
    let mut writer = case.start("run --only t/writer --out ../other");
    let mut idle = case.spawn("run --only t/idle --out ../out");
    race.require_overlap([&mut writer, &mut idle]);
    assert_eq!(case.finish(idle, "../out").exits(1).red(), ["t/idle/files"]);
    case.finish(writer, "../other").exits(0);
}

fn a_link_to_an_old_file_does_not_count(backend: Backend) {
    let mut case = Case::new(backend);
    case.shared_folder("results");
    case.prepare("mkdir made; echo old | tee made/report results/report");
    case.gate_that_must_write("own", "out/report", "ln -s made out");
    case.gate_that_must_write("shared", "out/report", "ln -s results out");
    case.gate_that_must_write(
        "new",
        "out/report",
        "mkdir new; ln -s new out; echo new >out/report",
    );
    assert_eq!(case.run("").exits(1).red(), ["t/own/files", "t/shared/files"]);
}

fn two_folders_that_were_swapped_are_changed(backend: Backend) {
    let mut case = Case::new(backend);
    case.write("a/config", "the first folder's\n");
    case.write("b/config", "the other folder's\n");
    case.gate("g", "mv a between; mv b a; mv between b");
    case.run("").exits(1).has("t/g/unchanged", "fail workload", "deleted a/config, b/config;");
}

fn a_change_in_a_folder_that_cannot_be_read_is_seen(backend: Backend) {
    let mut case = Case::new(backend);
    case.as_another_user();
    case.gate("g", "echo fixed >bulk/7; chmod 0 bulk");
    case.run("").exits(1).has("t/g/unchanged", "fail workload", "deleted bulk/7;");
}
