//! Live runs, on the real engine.

use crate::support::images::{ROCM, SIF};
use crate::support::{BIN, Place, Project};
use crate::{goal, once, show, time};

fn run(project: &Project, flags: &str) -> String {
    format!("$P run --out ../out --sysroot {} {flags}", project.sysroot().display())
}

fn probes(count: usize, command: &str) -> Project {
    let probe = |n| {
        format!("  p{n}: {{ run: {command}, region: probe_region, env: {{ CAPTURE: matmul }} }}\n")
    };
    Project::on(
        Place::Docker,
        &(0..count).map(probe).fold("probes:\n".to_owned(), |all, one| all + &one),
    )
}

pub fn logs() {
    let [quiet, loud] = [1, 1_000_000_000].map(|bytes| {
        let project = probes(1, &format!("[head, -c, '{bytes}', /dev/zero]"));
        once(&project, &run(&project, ""), 0).0
    });
    show("a job that prints 1 GB", loud);
    goal("memory that it adds, in MB", loud.mb - quiet.mb, 50.0);
}

pub fn overhead() {
    let project = probes(20, "['true']");
    let each = |command: &str| {
        format!("sh -ec 'for n in $(seq 20); do docker run --rm {} {command}; done'", *ROCM)
    };
    let profiled = each(
        "env CAPTURE=matmul rocprofv3 --kernel-trace --marker-trace --hip-runtime-trace --output-format csv -d /t -- true",
    );
    let [ours, bare, profiled] =
        time(&project, [&run(&project, "--parallel 1"), &each("true"), &profiled]);
    show("20 probes in series", ours);
    show("20 times `docker run --rm IMAGE true`", bare);
    show("the same, under the stand-in profiler", profiled);
    goal("ours over the bare loop", ours.seconds / bare.seconds, 1.5);
}

pub fn parallel() {
    let project = probes(8, "[sleep, '2']");
    let [together, series] =
        time(&project, [&run(&project, "--gpus 0,1,2,3,4,5,6,7"), &run(&project, "--parallel 1")]);
    show("eight 2-second probes on eight GPUs", together);
    show("in series", series);
    goal("their ratio", together.seconds / series.seconds, 1.0 / 3.0);
}

fn gates(keys: &str, count: usize) -> Project {
    let gates = (0..count).map(|n| format!("  g{n}: {{ run: ['true'], unproven: a benchmark }}\n"));
    Project::with_target(Place::Docker, keys, &format!("gates:\n{}", gates.collect::<String>()))
}

/// 10,000 files and 200 MB.
fn add_large_source(project: &Project) {
    for number in 0..10_000 {
        let bytes: Vec<_> = std::iter::repeat_with(|| fastrand::u8(..)).take(20_000).collect();
        project.write(format!("src/{}/{number}.bin", number % 100), bytes);
    }
}

pub fn source() {
    const FURTHER: usize = 20;
    let project = gates("", 1 + FURTHER);
    add_large_source(&project);
    let bare = format!(
        "sh -ec 'for n in $(seq {FURTHER}); do docker run --rm -v \"$PWD:/src\" {} true; done'",
        *ROCM
    );
    let [one, all, bare] =
        time(&project, [&run(&project, "--only t/g0"), &run(&project, "--parallel 1"), &bare]);
    show("one gate on 10,000 files and 200 MB", one);
    show("21 gates in series", all);
    show("20 times `docker run --rm -v`", bare);
    goal("each further gate over the bare run", (all.seconds - one.seconds) / bare.seconds, 1.0);
}

/// A gate that does nothing, in a run that follows another.
pub fn warm() {
    for (is_large, limit) in [(false, 0.6), (true, 2.0)] {
        let project = gates("", 1);
        if is_large {
            add_large_source(&project);
        }
        let bare = format!("docker run --rm -v {}:/src {} true", project.dir.display(), *ROCM);
        let lines = [run(&project, ""), bare];
        show("the first run", once(&project, &lines[0], 0).0);
        let [ours, bare] = crate::medians_of(7, |index| once(&project, &lines[index], 0).0);
        show(if is_large { "a warm run on 10,000 files and 200 MB" } else { "a warm run" }, ours);
        show("`docker run --rm -v`", bare);
        goal("seconds that it adds", ours.seconds - bare.seconds, limit);
    }
}

pub fn apptainer() {
    const FURTHER: usize = 20;
    let project = gates("", 1 + FURTHER);
    add_large_source(&project);
    let sif = SIF.display();
    let bare = format!(
        "sh -ec 'for n in $(seq {FURTHER}); do apptainer --silent exec --userns --bind .:/src {sif} true; done'"
    );
    let ours = |flags| run(&project, &format!("--runtime apptainer --image {sif} {flags}"));
    let [one, all, bare] = time(&project, [&ours("--only t/g0"), &ours("--parallel 1"), &bare]);
    show("one gate on 10,000 files and 200 MB", one);
    show("21 gates in series", all);
    show("20 times `apptainer exec`", bare);
    goal("each further gate over the bare run", (all.seconds - one.seconds) / bare.seconds, 1.5);
}

pub fn prepare() {
    let projects = ["", "prepare: { run: [sh, -c, 'sleep 10; echo x | tee built /installed'] }"]
        .map(|keys| gates(keys, 20));
    let [without, with] =
        crate::medians(|index| once(&projects[index], &run(&projects[index], "--parallel 1"), 0).0);
    show("20 gates in series", without);
    show("the same after a 10-second prepare", with);
    goal("seconds that it adds", with.seconds - without.seconds, 15.0);
}

pub fn follow() {
    let line = "x".repeat(79);
    let project = probes(1, &format!("[sh, -c, 'yes {line} | head -c 1000000000']"));
    let to = |reader: &str| {
        format!("sh -c '{} | {reader}'", run(&project, "--follow").replace("$P", BIN))
    };
    let lines = [run(&project, ""), to("wc -c"), to("(sleep 30; wc -c)")];
    let [quiet, followed, stalled] = lines.map(|line| once(&project, &line, 0).0);
    show("a job that prints 1 GB in lines", quiet);
    show("with --follow", followed);
    show("with a reader that waits 30 seconds first", stalled);
    goal("memory that --follow adds, in MB", followed.mb.max(stalled.mb) - quiet.mb, 50.0);
}
