//! The whole contract at once, on generated projects. What each step sees, and what probegate says
//! of it, is compared with `model`. `PROBEGATE_SEEDS=100..200` tries other projects.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::json;

use super::case::{Backend, Case};
use super::model::{Node, SHOW, Tree};
use crate::support::Outcome;

on_every_backend!(generated_projects_behave_as_the_model_says);

fn generated_projects_behave_as_the_model_says(backend: Backend) {
    let usual = if backend.has_containers() { "0..3" } else { "0..12" };
    let seeds = std::env::var("PROBEGATE_SEEDS").unwrap_or(usual.into());
    let (first, end) = seeds.split_once("..").unwrap();
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        println!("seed {seed}");
        let generated = Generated::new(backend, &mut Rng::with_seed(seed));
        generated.run_and_compare();
    }
}

/// Where a gate may be expected to write, and the file that would satisfy that.
const REPORTS: [(&str, &str); 5] = [
    ("own/report", "own/report"),
    ("own/*", "own/report"),
    ("deep/cache/report", "deep/cache/report"),
    ("deep/cache/r*", "deep/cache/report"),
    ("shared/report", "shared/report"),
];

struct Gate {
    name: String,
    /// The model after its changes.
    after: Tree,
    writes_its_report: bool,
    has_canary: bool,
}

struct Generated {
    case: Case,
    source: Tree,
    /// The model after `prepare`.
    start: Tree,
    gates: Vec<Gate>,
    flags: String,
}

fn script(count: usize, mut step: impl FnMut() -> Option<String>) -> String {
    (0..count).filter_map(|_| step()).map(|command| command + "\n").collect()
}

impl Generated {
    fn new(backend: Backend, rng: &mut Rng) -> Self {
        let mut case = Case::small(backend);
        let mut source = Tree::default();
        case.sh(&format!("mkdir tree\n{}", script(16, || source.grow(rng))));
        if rng.u8(..4) > 0 {
            case.add_many_files();
        }
        if rng.bool() {
            case.as_another_user();
        }
        let reports = if rng.u8(..4) > 0 { &REPORTS[..] } else { &REPORTS[..2] };
        let has_shared_folders = reports.len() > 2;
        if has_shared_folders {
            case.cache("c", "deep/cache");
            case.shared_folder("shared");
        }

        let mut start = source.clone();
        if rng.u8(..4) > 0 {
            let changes = script(rng.usize(..6), || start.change(rng));
            let stale: String = reports.iter().map(|(_, file)| format!("pwd >{file}\n")).collect();
            case.prepare(&format!("{SHOW}{changes}mkdir own\n{stale}"));
        }

        // Gates that expect one file are the ones that could pass on each other's work.
        let favourite = rng.choice(reports).unwrap();
        let mut gates = Vec::new();
        for number in 0..3 {
            let mut gate = Gate {
                name: format!("g{number}"),
                after: start.clone(),
                writes_its_report: rng.bool(),
                has_canary: rng.u8(..3) == 0,
            };
            let (expected, file) =
                if rng.u8(..4) > 0 { *favourite } else { *rng.choice(reports).unwrap() };
            let mut text = SHOW.to_owned();
            if has_shared_folders {
                text += "[ ! -e deep/cache/poison ]; [ ! -e bad ] || echo >deep/cache/poison; mkdir deep/new\n";
            }
            text += "[ ! -e bad ] || { echo bad: error >&2; exit 1; }\n";
            text += &script(rng.usize(..5), || gate.after.change(rng));
            if gate.writes_its_report {
                text += &format!("sleep 0.2; mkdir -p own; pwd >{file}\n");
            } else {
                text += "sleep 0.6\n";
            }
            let settings = case.gate_that_must_write(&gate.name, expected, &text);
            settings["artifacts"] = json!(["tree/"]);
            if gate.has_canary {
                settings["canaries"] = json!({ "bad": "bad" });
            }
            gates.push(gate);
        }
        let no_cache = if rng.u8(..4) == 0 { "--no-cache" } else { "" };
        Self {
            case,
            source,
            start,
            gates,
            flags: format!("--parallel {} {no_cache}", rng.u8(1..4)),
        }
    }

    fn run_and_compare(&self) {
        let mut run = self.case.run(&self.flags);
        if self.case.suite["targets"]["t"]["prepare"].is_object() {
            assert_eq!(self.seen_by("setup/prepare"), self.source.lines());
        }
        for gate in &self.gates {
            run = self.compare(gate, run);
        }
    }

    fn seen_by(&self, step: &str) -> Vec<String> {
        let mut lines: Vec<_> = self.case.stdout(step).lines().map(str::to_owned).collect();
        lines.sort();
        lines
    }

    fn compare(&self, gate: &Gate, mut run: Outcome) -> Outcome {
        let name = &gate.name;
        run = run.has(&format!("t/{name}/exit"), "pass", "");
        assert_eq!(self.seen_by(name), self.start.lines(), "what {name} saw");
        if gate.has_canary {
            assert_eq!(self.seen_by(&format!("{name}/canary-1")), self.start.lines());
            run = run.has(&format!("t/{name}/canary.bad"), "pass", "");
        }
        let verdict = if gate.writes_its_report { "pass" } else { "fail workload" };
        run = run.has(&format!("t/{name}/files"), verdict, "");
        self.compare_changes(gate);
        self.compare_artifacts(gate);
        run
    }

    fn compare_changes(&self, gate: &Gate) {
        let is_source =
            |name| self.source.content(name).is_some() && self.start.content(name).is_some();
        let differs = |name| self.start.content(name) != gate.after.content(name);
        let changed = self.source.0.keys().filter(|name| is_source(name) && differs(name));
        let mut expected: Vec<_> = changed.map(|name| String::from_utf8_lossy(name)).collect();
        let record = self.case.json(&format!("../out/t/{}/job.json", gate.name));
        let changed = record["steps"][0]["changed"].clone();
        let mut said: Vec<String> = serde_json::from_value(changed).unwrap();
        expected.sort();
        said.sort();
        assert_eq!(said, expected, "what {} changed", gate.name);
    }

    fn compare_artifacts(&self, gate: &Gate) {
        let files = gate.after.0.iter().filter(|(_, node)| matches!(node, Node::File { .. }));
        let expected: BTreeMap<_, _> = files
            .map(|(name, _)| {
                (String::from_utf8_lossy(name).into_owned(), gate.after.content(name).unwrap())
            })
            .collect();
        let folder = self.case.dir.join(format!("../out/t/{}/files", gate.name));
        let mut kept = BTreeMap::new();
        for entry in walkdir::WalkDir::new(folder.join("tree")).into_iter().flatten() {
            if let Ok(text) = std::fs::read_to_string(entry.path()) {
                kept.insert(
                    entry.path().strip_prefix(&folder).unwrap().display().to_string(),
                    text,
                );
            }
        }
        assert_eq!(kept, expected, "the artifacts of {}", gate.name);
    }
}
