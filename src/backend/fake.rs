//! A back end for the scheduler's tests. It runs nothing, and writes down what it is asked.
//!
//! A step's command says how it behaves: `work SECONDS`, `fail`, `break-runner TIMES` or `panic`.

use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::Instant;

use super::workspace::View;
use super::{
    Abilities, Backend, Backends, Deadline, Destination, Ended, Exam, Fetched, Launch, Launcher,
    Logs, Paths, Process, Refusal, Reproduction, Say, Shared, Started, Transcript,
};
use crate::outcome::Fault;
use crate::store::{Ending, Role, Runtime};
use crate::suite::Job;

/// A step that ran.
#[derive(Clone, Debug)]
pub struct Entry {
    pub role: Role,
    pub command: String,
    pub gpus: Vec<usize>,
    /// In whole seconds from the first step.
    pub start: u64,
}

#[derive(Clone)]
pub struct Fake {
    pub entries: Rc<RefCell<Vec<Entry>>>,
    began: Instant,
}

impl Fake {
    pub fn new() -> Self {
        Self { entries: Rc::default(), began: Instant::now() }
    }

    /// It runs the `host` targets.
    pub fn backends(&self) -> Backends {
        Backends { all: vec![Rc::new(self.clone())], runtime: Runtime::default() }
    }
}

#[async_trait(?Send)]
impl Backend for Fake {
    fn runtime(&self) -> Option<Runtime> {
        None
    }

    fn refuse(&self, _: &Job) -> Option<Refusal> {
        None
    }

    async fn fetch(
        self: Rc<Self>,
        _: Rc<Shared>,
        _: &Job,
        _: &Destination,
        _: Say<'_>,
    ) -> Result<(Rc<dyn Launcher>, Fetched), Fault> {
        Ok((self, Fetched::default()))
    }

    fn transcript(&self, _: &Reproduction) -> Transcript {
        Transcript::default()
    }

    async fn examine(&self, _: &[&Job], _: &mut Exam) {}
}

#[async_trait(?Send)]
impl Launcher for Fake {
    async fn attach(&self, _: &Path) -> Result<Abilities, Fault> {
        Ok(Abilities { paths: Paths::InContainer, ..Abilities::default() })
    }

    async fn create(self: Rc<Self>, launch: Launch) -> Result<(Box<dyn Process>, View), Fault> {
        let Launch { step, gpus, root, own, .. } = launch;
        let gpus = gpus.iter().map(|gpu| gpu.index).collect();
        let entry = Entry { role: step.role, command: step.command.join(" "), gpus, start: 0 };
        Ok((Box::new(FakeStep { fake: Self::clone(&self), entry }), View::of_container(&root, own)))
    }
}

struct FakeStep {
    fake: Fake,
    entry: Entry,
}

#[async_trait(?Send)]
impl Process for FakeStep {
    async fn run(&mut self, _: &Logs, deadline: Deadline, _: Started<'_>) -> Result<Ended, Fault> {
        let Self { fake, entry } = self;
        let earlier =
            fake.entries.borrow().iter().filter(|other| other.command == entry.command).count();
        fake.entries
            .borrow_mut()
            .push(Entry { start: fake.began.elapsed().as_secs(), ..entry.clone() });
        let ending = match entry.command.split(' ').collect::<Vec<_>>()[..] {
            ["work", seconds, ..] => tokio::select! {
                () = tokio::time::sleep(Duration::from_secs(seconds.parse().unwrap())) => Ending::SUCCESS,
                stop = deadline.passed() => stop.ending?,
            },
            ["break-runner", times] if earlier < times.parse().unwrap() => {
                return Err(Fault::runner("broken"));
            }
            ["break-runner", _] => Ending::SUCCESS,
            ["panic"] => panic!("as the test asks"),
            _ => Ending::Code(42),
        };
        Ok(Ended { ending, time: Duration::ZERO, logs_are_whole: true, disk_full: None })
    }

    async fn interact(&mut self, _: Started<'_>) -> Result<i64, Fault> {
        Err(Fault::internal("a fake has no shell"))
    }
}
