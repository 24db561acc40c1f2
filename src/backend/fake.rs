//! A back end for the scheduler's tests. It runs nothing, and writes down what it is asked.
//!
//! A step's command says how it behaves: `work SECONDS`, `fail`, `break-runner TIMES` or `panic`.

use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::Instant;

use super::saved::SavedName;
use super::workspace::{Changes, Files, Prepared, Start, Visit, Wanted};
use super::{Deadline, Ended, Logs, Sandbox, Sandboxes};
use crate::machine::{Gpu, Holder};
use crate::outcome::Fault;
use crate::plan::Step;
use crate::store::{Ending, Role};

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
}

#[async_trait(?Send)]
impl Sandboxes for Fake {
    fn is_worth_making_early(&self) -> bool {
        true
    }

    async fn save(&self, _: &SavedName, _: &Prepared) -> Result<(), Fault> {
        Err(Fault::internal("a fake saves nothing"))
    }

    async fn start_from_saved(&self, _: &SavedName, _: &Prepared, _: Start) -> Result<bool, Fault> {
        Ok(false)
    }

    async fn run_on_checkout(&self, _: &Step, _: &[Gpu], _: super::Say<'_>) -> Result<i64, Fault> {
        Err(Fault::internal("a fake has no shell"))
    }

    async fn sandbox(&self, step: &Step, gpus: &[Gpu]) -> Result<Box<dyn Sandbox>, Fault> {
        let gpus = gpus.iter().map(|gpu| gpu.index).collect();
        let entry = Entry { role: step.role, command: step.command.join(" "), gpus, start: 0 };
        Ok(Box::new(FakeStep { fake: self.clone(), entry }))
    }
}

struct FakeStep {
    fake: Fake,
    entry: Entry,
}

#[async_trait(?Send)]
impl Sandbox for FakeStep {
    async fn run(
        &mut self,
        _: &Logs,
        deadline: Deadline,
        _: &dyn Fn(Holder),
    ) -> Result<Ended, Fault> {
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

    async fn interact(&mut self) -> Result<i64, Fault> {
        Err(Fault::internal("a fake has no shell"))
    }

    fn start(&self) -> Arc<Start> {
        Arc::default()
    }

    fn files(&self) -> Box<dyn Files> {
        Box::new(NoFiles)
    }

    async fn become_start(&mut self, _: Start) -> Result<(), Fault> {
        Ok(())
    }

    async fn remove(self: Box<Self>) -> Result<(), Fault> {
        Ok(())
    }
}

struct NoFiles;

impl Files for NoFiles {
    fn changes(&self, _: &Start) -> Result<Changes, Fault> {
        Ok(Changes::default())
    }

    fn list(&self, _: &Path) -> Result<Wanted, Fault> {
        Ok(Wanted::new())
    }

    fn read(&self, _: &Wanted, _: Visit) -> Result<(), Fault> {
        Ok(())
    }

    fn read_script_files(&self, _: Visit) -> Result<(), Fault> {
        Ok(())
    }

    fn names_elsewhere(&self) -> Result<Vec<std::path::PathBuf>, Fault> {
        Ok(Vec::new())
    }

    fn read_elsewhere(&self, _: Visit) -> Result<(), Fault> {
        Ok(())
    }
}
