//! How well `--timings` balances shards, on generated suites with skewed times.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use crate::support::{Project, resealed};
use crate::{goal, once};

struct Shape {
    name: &'static str,
    /// For each target: its number of jobs, and the seconds that it takes to set up.
    targets: &'static [(usize, f64)],
    /// The standard deviation of the logarithm of the jobs' times, whose median is 30 s.
    skew: f64,
    shards: usize,
}

const SHAPES: [Shape; 5] = [
    Shape { name: "two equal targets", targets: &[(150, 120.0); 2], skew: 1.0, shards: 8 },
    Shape { name: "a few very long jobs", targets: &[(100, 60.0); 3], skew: 1.8, shards: 8 },
    Shape {
        name: "unequal targets",
        targets: &[(220, 300.0), (90, 600.0), (8, 60.0), (2, 400.0)],
        skew: 1.2,
        shards: 8,
    },
    Shape { name: "more targets than shards", targets: &[(30, 200.0); 12], skew: 1.3, shards: 5 },
    Shape { name: "many shards", targets: &[(250, 90.0), (250, 180.0)], skew: 1.1, shards: 32 },
];

/// Seconds by job id, `setup` jobs included.
type Times = BTreeMap<String, f64>;

fn generate(shape: &Shape, rng: &mut fastrand::Rng) -> Times {
    let mut times = Times::new();
    for (target, &(jobs, setup)) in shape.targets.iter().enumerate() {
        times.insert(format!("t{target}/setup"), setup);
        for job in 0..jobs {
            let normal = (0..12).map(|_| rng.f64()).sum::<f64>() - 6.0;
            times.insert(format!("t{target}/t{target}-{job}"), 30.0 * (shape.skew * normal).exp());
        }
    }
    times
}

/// A project whose suite has these jobs, and a run of it in `../times` that took these times.
fn project_with(times: &Times) -> Project {
    let project = Project::new();
    let mut suite = json!({ "version": 1 });
    for (target, job) in times.keys().filter_map(|id| id.split_once('/')) {
        if job == "setup" {
            suite["targets"][target] = json!({ "host": true, "prepare": { "run": ["true"] } });
        } else {
            suite["gates"][job] =
                json!({ "run": ["true"], "targets": [target], "unproven": "a benchmark" });
        }
    }
    project.write("probegate.yaml", suite.to_string());
    once(&project, "$P run --parallel 4 --out ../times", 0);
    let mut run = project.json("../times/run.json");
    for entry in run["jobs"].as_array_mut().unwrap() {
        entry["seconds"] = times[entry["id"].as_str().unwrap()].into();
        entry["overhead"] = 0.into();
    }
    project.write("../times/run.json", resealed(run));
    project
}

fn longest_shard(project: &Project, times: &Times, count: usize, flags: &str) -> f64 {
    let mut seen = BTreeSet::new();
    let mut longest = 0.0_f64;
    for index in 1..=count {
        let plan =
            project.probegate(&format!("plan --format json --shard {index}/{count} {flags}"));
        let plan = plan.json();
        let ids = plan["jobs"].as_array().unwrap().iter().map(|job| job["id"].as_str().unwrap());
        seen.extend(ids.clone().map(str::to_owned));
        longest = longest.max(ids.map(|id| times[id]).sum());
    }
    assert_eq!(seen.len(), times.len());
    longest
}

/// No split can be shorter. Within a limit, each target needs a certain number of shards, each of
/// which sets it up; and all that time must fit in the shards that there are.
fn lower_bound(times: &Times, count: usize) -> f64 {
    let fits = |limit: f64| {
        let mut total = 0.0;
        for (id, setup) in times.iter().filter(|(id, _)| id.ends_with("/setup")) {
            let is_own =
                |job: &&String| job.starts_with(id.trim_end_matches("setup")) && *job != id;
            let jobs: Vec<_> = times.keys().filter(is_own).map(|job| times[job]).collect();
            if jobs.iter().any(|job| setup + job > limit) {
                return false;
            }
            let work: f64 = jobs.iter().sum();
            total += work + setup * (work / (limit - setup)).ceil();
        }
        total <= limit * count as f64
    };
    (1..).map(f64::from).take_while(|&limit| !fits(limit)).last().unwrap()
}

pub fn balance() {
    let mut rng = fastrand::Rng::with_seed(1);
    for shape in SHAPES {
        let times = generate(&shape, &mut rng);
        let project = project_with(&times);
        let bound = lower_bound(&times, shape.shards);
        let by_number = longest_shard(&project, &times, shape.shards, "") / bound;
        let by_time = longest_shard(&project, &times, shape.shards, "--timings ../times") / bound;
        goal(&format!("{}: over the bound ({by_number:.2} by number)", shape.name), by_time, 1.1);
    }
}
