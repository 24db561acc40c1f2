//! What a sandbox costs when `prepare` leaves a lot.

use crate::support::{Place, Project};
use crate::{goal, medians, once, show};

/// As large as a virtual environment with PyTorch for ROCm: 2.8 GB in 30,000 files, of which a
/// hundred name the folder that they are in.
const ENVIRONMENT: &str = "for package in $(seq 300); do
    mkdir -p env/$package; head -c 1000000 /dev/urandom | split -b 10000 - env/$package/
done
for library in $(seq 10); do head -c 250000000 /dev/urandom >env/$library.so; done
for script in $(seq 100); do echo \"#!$PWD/env/python\" >env/script-$script; done";

/// The first gates make the copies, and the others reuse them.
pub fn host() {
    let project = Project::plain(
        "gates: { g: { matrix: { n: [1, 2, 3, 4, 5] }, run: ['true', '${{ matrix.n }}'], unproven: a benchmark } }",
    );
    project.edit(
        "probegate.yaml",
        "host: true",
        "host: true, prepare: { run: [sh, -e, install.sh] }",
    );
    project.write("install.sh", ENVIRONMENT);
    let (cost, _) = once(&project, "$P run --out ../out", 0);
    show("prepare, and five gates that run `true`", cost);
    let run = project.json("../out/run.json");
    let gates = run["jobs"].as_array().unwrap().iter().skip(1);
    let mut overheads: Vec<_> = gates.map(|job| job["overhead"].as_f64().unwrap()).collect();
    println!("  each gate's overhead, in seconds: {overheads:?}");
    overheads.sort_by(f64::total_cmp);
    goal("the median", overheads[2], 1.0);
}

pub fn artifacts() {
    let make = "[sh, -c, 'mkdir build; for n in $(seq 1500); do echo $n >build/$n.o; done']";
    let project = |prepare: &str, run: &str| {
        let gate =
            format!("gates: {{ g: {{ run: {run}, artifacts: [build/], unproven: a benchmark }} }}");
        Project::with_target(Place::Docker, &format!("prepare: {{ run: {prepare} }}"), &gate)
    };
    let projects = [project("['true']", make), project(make, "['true']")];
    let [by_job, by_prepare] = medians(|index| {
        let mut cost = once(&projects[index], "$P run --out ../out", 0).0;
        cost.seconds =
            projects[index].json("../out/t/g/job.json")["steps"][0]["overhead"].as_f64().unwrap();
        cost
    });
    show("overhead of a gate that makes 1,500 artifacts", by_job);
    show("the same, when prepare has made them", by_prepare);
    goal("their ratio", by_prepare.seconds / by_job.seconds, 2.0);
}
