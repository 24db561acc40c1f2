//! Tests the scheduler on the fake back end, with a paused clock.

use std::time::Duration;

use std::rc::Rc;

use tokio_util::sync::CancellationToken;

use super::*;
use crate::backend::Shared;
use crate::backend::fake::{Entry, Fake};
use crate::backend::state::Storage;
use crate::execute::{Request, Sharing};
use crate::id::CheckKind;
use crate::machine::{Gpu, Locks, Machine, Pool};
use crate::outcome::CheckResult;
use crate::store::{Provenance, Role, Selection};
use crate::suite::{SuiteFile, Time};

#[derive(Default)]
struct Setting {
    gpus: &'static [&'static str],
    parallel: Option<usize>,
    retries: u32,
    interrupt_after: Option<u64>,
}

struct Outcome {
    /// The jobs' main steps, by the second in which they began and then in the plan's order.
    steps: Vec<Entry>,
    exits: Vec<CheckResult>,
}

impl Outcome {
    fn starts(&self) -> Vec<(&str, u64)> {
        self.steps
            .iter()
            .map(|step| (step.command.rsplit(' ').next().unwrap(), step.start))
            .collect()
    }

    fn causes(&self) -> Vec<Option<Cause>> {
        self.exits.iter().map(|check| check.verdict.cause).collect()
    }
}

/// Each gate is a command and the `gpu` that it asks for.
async fn schedule(setting: Setting, gates: &[(&str, &str)]) -> Outcome {
    let lines = gates.iter().enumerate().map(|(number, (command, gpu))| {
        format!(
            "  g{number}: {{ run: [{}], gpu: {{ {gpu} }}, unproven: a test }}\n",
            command.replace(' ', ", ")
        )
    });
    let text = format!(
        "version: 1\ntargets: {{ t: {{ host: true }} }}\ngates:\n{}",
        lines.collect::<String>()
    );
    let request = Request::new(
        SuiteFile::parse("suite.yaml".as_ref(), text, &Default::default(), crate::suite::NO_SOURCE)
            .unwrap(),
        Selection::default(),
    );
    let plan = request.plan(Provenance::Live).unwrap();
    let folder = tempfile::tempdir().unwrap();

    let cancel = CancellationToken::new();
    let site = request.site(&Machine::default());
    let shared = Rc::new(Shared {
        site,
        secrets: Default::default(),
        cancel: cancel.clone(),
        snapshot: Default::default(),
        scratch: folder.path().into(),
        storage: Storage::in_folder(folder.path().into()),
        states: Default::default(),
        is_serial: false,
    });
    let sharing = Sharing {
        gpus: None,
        parallel: setting.parallel,
        gpu_wait: Time(Duration::from_secs(60)),
        health_check: Default::default(),
    };
    let pool =
        Pool::new(Gpu::numbered(setting.gpus), Locks::in_folder(folder.path().join("locks")));
    let fake = Fake::new();
    let runner = Runner::with_pool(shared, fake.backends(), Default::default(), &sharing, pool);
    if let Some(seconds) = setting.interrupt_after {
        tokio::spawn(
            tokio::time::sleep(Duration::from_secs(seconds)).map(move |()| cancel.cancel()),
        );
    }
    let (events, inbox) = Events::channel();
    let scheduler = Scheduler {
        plan: &plan,
        runner: &runner,
        out: folder.path(),
        retries: setting.retries,
        follower: None,
        events: &events,
    };
    scheduler.run().await;

    let judged = inbox.try_iter().filter_map(|event| {
        if let Event::Judged(_, results) = event { Some(results.checks) } else { None }
    });
    let mut exits: Vec<_> =
        judged.flatten().filter(|check| check.kind() == CheckKind::Exit).collect();
    exits.sort_by_key(|check| check.id.clone());
    let mut steps = fake.entries.take();
    steps.retain(|step| step.role == Role::Main);
    // Steps that get their turns in the same second open their logs on other threads, so they
    // may begin in any order.
    let place = |step: &Entry| gates.iter().position(|(command, _)| *command == step.command);
    steps.sort_by_key(|step| (step.start, place(step)));
    Outcome { steps, exits }
}

const ONE_942: &str = "arch: gfx942";
const TWO_942: &str = "arch: gfx942, count: 2";
const NO_GPU: &str = "count: 0";

#[tokio::test(start_paused = true)]
async fn jobs_take_the_gpus_in_the_plans_order_and_never_share_one() {
    let setting = Setting { gpus: &["gfx942"; 2], ..Setting::default() };
    let outcome = schedule(
        setting,
        &[
            ("work 30 a", ONE_942),
            ("work 10 b", ONE_942),
            ("work 10 c", ONE_942),
            ("work 10 d", ONE_942),
        ],
    )
    .await;
    assert_eq!(outcome.starts(), [("a", 0), ("b", 0), ("c", 10), ("d", 20)]);
    assert_eq!(outcome.steps.iter().map(|step| step.gpus[0]).collect::<Vec<_>>(), [0, 1, 1, 1]);
}

#[tokio::test(start_paused = true)]
async fn no_job_waits_beside_an_idle_gpu_of_its_kind() {
    let gates = [
        ("work 10 cpu", NO_GPU),
        ("work 10 a", ONE_942),
        ("work 10 both", TWO_942),
        ("work 10 b", ONE_942),
        ("work 10 other", "arch: gfx950"),
    ];
    let outcome =
        schedule(Setting { gpus: &["gfx942", "gfx942", "gfx950"], ..Setting::default() }, &gates)
            .await;
    assert_eq!(outcome.starts(), [("cpu", 0), ("a", 0), ("b", 0), ("other", 0), ("both", 10)]);
}

#[tokio::test(start_paused = true)]
async fn parallel_limits_jobs_of_every_kind_and_a_waiting_job_holds_no_slot() {
    let setting = Setting { gpus: &["gfx942", "gfx950"], parallel: Some(2), ..Setting::default() };
    let gates = [
        ("work 30 a", ONE_942),
        ("work 10 b", ONE_942),
        ("work 10 other", "arch: gfx950"),
        ("work 5 cpu", NO_GPU),
    ];
    assert_eq!(
        schedule(setting, &gates).await.starts(),
        [("a", 0), ("other", 0), ("cpu", 10), ("b", 30)]
    );
}

#[tokio::test(start_paused = true)]
async fn only_a_runners_fault_is_retried_and_a_panic_is_an_internal_error_of_one_job() {
    let gates = ["break-runner 2", "break-runner 3", "fail", "panic", "work 1"]
        .map(|command| (command, NO_GPU));
    let outcome = schedule(Setting { retries: 2, ..Setting::default() }, &gates).await;
    assert_eq!(
        outcome.causes(),
        [None, Some(Cause::Runner), Some(Cause::Workload), Some(Cause::Internal), None]
    );
    let runs = gates
        .map(|(command, _)| outcome.steps.iter().filter(|step| step.command == command).count());
    assert_eq!(runs, [3, 3, 1, 1, 1]);
    assert!(outcome.exits[3].verdict.message.starts_with("internal error"));
}

#[tokio::test(start_paused = true)]
async fn a_timeout_fails_its_job_and_a_signal_starts_no_other() {
    let gates = [("work 9999 a", NO_GPU), ("work 500 b", NO_GPU), ("work 1 c", NO_GPU)];
    let outcome =
        schedule(Setting { interrupt_after: Some(700), ..Setting::default() }, &gates).await;
    assert_eq!(outcome.starts(), [("a", 0), ("b", 600)]);
    assert_eq!(
        outcome.causes(),
        [Some(Cause::Workload), Some(Cause::Unproved), Some(Cause::Unproved)]
    );
}

#[tokio::test(start_paused = true)]
async fn a_job_whose_gpus_are_missing_never_runs_and_blocks_no_other() {
    let outcome = schedule(
        Setting { gpus: &["gfx942"], ..Setting::default() },
        &[("work 1 a", TWO_942), ("work 1 b", ONE_942)],
    )
    .await;
    assert_eq!(outcome.starts(), [("b", 0)]);
    assert_eq!(outcome.causes(), [Some(Cause::Runner), None]);
}
