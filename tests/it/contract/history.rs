//! Whatever happened before, a run gives the answer of one with `--no-cache`.
//!
//! Each seed makes a history of events, and the two are compared along the way.
//! `PROBEGATE_SEEDS=100..200` tries other histories. `PROBEGATE_TOOL` is `make`, `cmake` or `pip` to
//! build with the real tool, on a host target or in the image that `PROBEGATE_TOOL_IMAGE` names.

use std::process::Child;

use fastrand::Rng;
use serde_json::json;

use super::case::{Backend, Case};
use super::tools::Tool;
use crate::support::images::RUFF;
use crate::support::{Outcome, lacks, wait_for};

on_every_backend!(a_warm_run_gives_the_answer_of_a_cold_one);

#[test]
#[ignore = "needs Docker and root"]
fn a_warm_run_gives_the_answer_of_a_cold_one_for_a_user_of_the_engine() {
    a_warm_run_gives_the_answer_of_a_cold_one(Backend::EngineAsUser);
}

#[test]
#[ignore = "needs Docker"]
fn a_warm_run_gives_the_answer_of_a_cold_one_on_an_engine_that_cannot_see_our_files() {
    a_warm_run_gives_the_answer_of_a_cold_one(Backend::EngineApart);
}

fn a_warm_run_gives_the_answer_of_a_cold_one(backend: Backend) {
    // So that together they try more histories, each back end has its own.
    let first = 10 * backend as u64;
    let usual = format!("{first}..{}", first + if backend == Backend::Host { 3 } else { 1 });
    let seeds = std::env::var("PROBEGATE_SEEDS").unwrap_or(usual);
    let (first, end) = seeds.split_once("..").unwrap();
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        let mut history = History::new(backend, seed);
        history.run("");
        for _ in 0..ROUNDS {
            for _ in 0..EVENTS {
                let event = history.rng.choice(Event::ALL).unwrap();
                println!("seed {seed}: {event:?}");
                history.apply(event);
            }
            history.compare();
        }
    }
}

const ROUNDS: usize = 3;
/// Before each comparison.
const EVENTS: usize = 2;

#[derive(Clone, Copy, Debug)]
enum Event {
    Edit,
    EditWithAnOldTime,
    EditDuringARun,
    Add,
    Rename,
    Swap,
    Link,
    Delete,
    FreshClone,
    AnotherImage,
    AnotherVariable,
    AnotherOption,
    TryAFixInAShell,
    KilledRun,
    InterruptedRun,
    Clean,
    TwoRunsAtOnce,
}

impl Event {
    const ALL: [Self; 17] = [
        Self::Edit,
        Self::EditWithAnOldTime,
        Self::EditDuringARun,
        Self::Add,
        Self::Rename,
        Self::Swap,
        Self::Link,
        Self::Delete,
        Self::FreshClone,
        Self::AnotherImage,
        Self::AnotherVariable,
        Self::AnotherOption,
        Self::TryAFixInAShell,
        Self::KilledRun,
        Self::InterruptedRun,
        Self::Clean,
        Self::TwoRunsAtOnce,
    ];
}

/// Holds a lock in the cache while it builds, as PyTorch does. If `hold` is there, it takes that
/// and waits for `go`, so that a test can do something in the middle of a build.
const BUILD: &str = r#"
mkdir build/lock
if mv $SIGNALS/hold $SIGNALS/held 2>/dev/null; then
    until [ -e $SIGNALS/go ]; do sleep 0.1; done
fi
status=0
sh -e compile.sh || status=$?
rmdir build/lock
exit $status
"#;

struct History {
    case: Case,
    rng: Rng,
    tool: Tool,
    /// The names of the project's units, each of which holds a number.
    units: Vec<String>,
    /// Each edit writes a number that no unit has had.
    counter: u32,
    signals: String,
}

impl History {
    fn new(backend: Backend, seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut case = Case::small(backend);
        let tool = Tool::chosen();
        if let Ok(image) = std::env::var("PROBEGATE_TOOL_IMAGE")
            && backend.has_containers()
        {
            case.target()["image"] = image.into();
        }
        if !backend.is_engine() {
            case.project_mut().set("DOCKER_HOST", "unix:///nowhere");
        }
        let rocm = format!("{}/rocm", case.aside.display());
        case.project_mut().set("ROCM_PATH", &rocm);
        let signals = case.signals();
        case.target()["env"] = json!({ "SIGNALS": signals });
        case.cache("build", "build");
        case.write(".gitignore", "*.egg-info\n__pycache__\n");
        tool.write_project(&case);
        // The build is in `prepare`, with `inputs` or without, or else in the job.
        let in_job = match rng.u8(..4) {
            0 => BUILD.replace("exit $status", ""),
            style => {
                case.prepare(BUILD);
                if style > 1 {
                    case.target()["prepare"]["inputs"] = json!(["src/**", "*.sh", "option.*"]);
                }
                String::new()
            }
        };
        case.write("build.sh", BUILD);
        case.gate("g", &format!("{{ :; {in_job} }} >&2\n{}", tool.test()));
        let mut history = Self { case, rng, tool, units: Vec::new(), counter: 100, signals };
        (0..3).for_each(|_| history.apply(Event::Add));
        history
    }

    fn start(&self, flags: &str) -> Child {
        self.case.start(&format!("run {flags}"))
    }

    /// The verdicts, and what the project printed.
    fn run(&self, flags: &str) -> String {
        let outcome = self.case.finish(self.start(&format!("--out ../out {flags}")), "../out");
        lacks(&outcome.said(), "probegate clean");
        // A message may say that `prepare` was reused.
        let verdicts = outcome
            .exits(0)
            .verdicts()
            .into_iter()
            .map(|[id, status, ..]| format!("{id} {status}\n"));
        verdicts.collect::<String>() + &self.case.stdout("g")
    }

    fn compare(&self) {
        let warm = self.run("");
        assert_eq!(warm, self.run("--no-cache"));
        assert_eq!(self.case.stdout("g").lines().count(), self.units.len() + 1, "{warm}");
    }

    fn next_number(&mut self) -> u32 {
        self.counter += 1;
        self.counter
    }

    fn some_path(&mut self) -> String {
        self.tool.path_of(&self.units[self.rng.usize(..self.units.len())])
    }

    fn edit(&mut self) -> String {
        let path = self.some_path();
        self.case.write(&path, self.tool.unit(self.counter + 1));
        self.next_number();
        path
    }

    /// Starts a run on an edited source, and waits until its build has begun.
    fn start_held_run(&mut self) -> Child {
        self.edit();
        self.case.sh(&format!("cd {}; rm -f held go; touch hold", self.signals));
        let run = self.start("--out ../held");
        let held = std::path::Path::new(&self.signals).join("held");
        wait_for("the build to begin", || held.exists());
        run
    }

    fn release(&self, run: Child) -> Outcome {
        self.case.write(format!("{}/go", self.signals), "");
        Outcome::new(run.wait_with_output().unwrap(), None)
    }

    fn apply(&mut self, event: Event) {
        match event {
            Event::Edit => drop(self.edit()),
            Event::EditWithAnOldTime => {
                let path = self.edit();
                self.case.sh(&format!("touch -d 2001-01-01 {path}"));
            }
            Event::EditDuringARun => {
                let run = self.start_held_run();
                self.edit();
                self.release(run).exits(0);
            }
            Event::Add => {
                let number = self.next_number();
                self.units.push(format!("u{number}"));
                self.case.write(self.tool.path_of(&format!("u{number}")), self.tool.unit(number));
            }
            Event::Rename => {
                let new = format!("u{}", self.next_number());
                let old = std::mem::replace(&mut self.units[0], new.clone());
                self.case.sh(&format!(
                    "mv {} {}",
                    self.tool.path_of(&old),
                    self.tool.path_of(&new)
                ));
            }
            Event::Swap if self.units.len() > 1 => {
                let [a, b] = [0, 1].map(|index| self.tool.path_of(&self.units[index]));
                self.case.sh(&format!("mv {a} between; mv {b} {a}; mv between {b}"));
            }
            Event::Link => {
                let path = self.some_path();
                let number = self.next_number();
                self.case.write(format!("src/.old-{number}"), self.tool.unit(number));
                self.run("");
                self.case.sh(&format!("ln -sf .old-{number} {path}"));
            }
            Event::Delete if self.units.len() > 1 => {
                let unit = self.units.remove(0);
                self.case.sh(&format!("rm {}", self.tool.path_of(&unit)));
            }
            Event::Swap | Event::Delete => {}
            Event::FreshClone => {
                drop(self.case.sh("cp -r src new; rm -r src; mv new src; touch *"))
            }
            Event::AnotherImage => self.use_another_image(),
            Event::AnotherVariable => {
                let flavour = self.next_number().to_string();
                if self.case.backend.has_containers() {
                    self.case.target()["env"]["FLAVOUR"] = flavour.into();
                } else {
                    self.case.project_mut().set("FLAVOUR", &flavour);
                }
            }
            Event::AnotherOption => {
                let number = self.next_number();
                self.tool.write_option(&self.case, number);
            }
            Event::TryAFixInAShell => {
                let path = self.some_path();
                self.case.write("fix", self.tool.unit(1));
                self.case.sh("chown -R --reference=. .");
                let script = format!(
                    "cp {path} old; cp fix {path}; sh -e build.sh; cp old {path}; rm old fix"
                );
                let shell = self.case.start(&format!("shell -- sh -ec '{script}'"));
                Outcome::new(shell.wait_with_output().unwrap(), None).exits(0);
            }
            Event::KilledRun => {
                let mut run = self.start_held_run();
                run.kill().and_then(|()| run.wait()).unwrap();
                // Its build is still there, and may go on while later runs do.
                if self.rng.bool() {
                    self.case.probegate("clean");
                }
                self.case.write(format!("{}/go", self.signals), "");
            }
            Event::InterruptedRun => {
                let run = self.start_held_run();
                self.case.sh(&format!("kill -TERM {}", run.id()));
                Outcome::new(run.wait_with_output().unwrap(), None).exits(143);
            }
            Event::Clean => {
                let run = self.start_held_run();
                self.case.probegate("clean --caches");
                self.release(run).exits(0);
                self.case.probegate(if self.rng.bool() { "clean --caches" } else { "clean" });
            }
            Event::TwoRunsAtOnce => {
                let slow = self.start_held_run();
                let before = self.case.sh("tar -c src | base64");
                self.edit();
                self.run("");
                self.release(slow).exits(0);
                self.case.sh(&format!("echo '{before}' | base64 -d | tar -x"));
            }
        }
    }

    /// What is built says which toolchain built it.
    fn use_another_image(&mut self) {
        let version = self.next_number().to_string();
        match self.case.backend {
            Backend::Host | Backend::HostAsUser => {
                self.case.write("../aside/rocm/.info/version", version)
            }
            _ if self.tool != Tool::Shell => {}
            Backend::Apptainer | Backend::ApptainerAsRoot => {
                self.case.sh(&format!("echo {version} >>../aside/image.sif"));
            }
            _ => self.case.target()["image"] = RUFF.as_str().into(),
        }
    }
}

impl Drop for History {
    /// A killed run may have left a container.
    fn drop(&mut self) {
        self.case.probegate("clean --caches");
    }
}
