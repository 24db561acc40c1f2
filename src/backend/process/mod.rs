//! The back end of `host` targets: each step runs on this machine, in a private copy of the source.

mod cache;
mod family;
mod pack;
mod start;

use std::cell::RefCell;
use std::io::{self, Read};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::source::Manifest;
use crate::suite::{CachePlace, Job};
use async_trait::async_trait;
pub use cache::cache_folder;
use family::Family;
pub use family::stop_orphans;
use pack::Stamps;
use rustix::process::Signal;
use start::Prepared;
use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;

use super::script::{self, Layout};
use super::{
    Backend, Deadline, Destination, Ended, Logs, Part, Pristine, Sandbox, Say, Shared, Stream,
    blocking,
};
use crate::machine::{self, Gpu, Holder, MASKS};
use crate::outcome::Fault;
use crate::plan::Step;
use crate::source::copy_folder;
use crate::store::{Ending, Image};

/// How long a process that we could not find may keep the job's output open.
const DRAIN: Duration = Duration::from_secs(2);
const WORKSPACE: &str = "workspace";
const HOME: &str = "probegate/home";
const OUT: &str = "probegate/out";

fn fault(error: io::Error) -> Fault {
    Fault::runner(format!("cannot run on this machine: {error}"))
}

/// ROCr's mask alone, since the others would count within it.
pub fn mask(gpus: &[Gpu]) -> String {
    let indexes: Vec<_> = gpus.iter().map(|gpu| gpu.index.to_string()).collect();
    if indexes.is_empty() { "-1".into() } else { indexes.join(",") }
}

/// What a target's sandboxes start from.
#[derive(Clone)]
struct Start {
    pristine: Arc<Pristine>,
    prepared: Option<Arc<Prepared>>,
}

pub struct Processes {
    shared: Rc<Shared>,
    caches: Vec<(String, CachePlace)>,
    start: Rc<RefCell<Start>>,
}

impl Processes {
    pub fn new(shared: Rc<Shared>, setup: &Job) -> Self {
        let pristine =
            Pristine::new(shared.snapshot.clone(), setup.work.mounted_in_workspace()).into();
        let start = RefCell::new(Start { pristine, prepared: None }).into();
        Self { caches: shared.site.caches_of(setup), start, shared }
    }

    fn command(&self, step: &Step, gpus: &[Gpu], root: &Path) -> Command {
        let layout = Layout { root: &root.to_string_lossy(), in_container: false, mounted: &[] };
        let (words, secrets) = (script::command_line(step, &layout), &self.shared.secrets);
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).current_dir(root.join(WORKSPACE)).env("HOME", root.join(HOME));
        for name in secrets.names().map(String::as_str).chain(MASKS) {
            command.env_remove(name);
        }
        command.envs((!step.emulated).then(|| (MASKS[0], mask(gpus)))).env(family::MARK, root);
        command.envs(step.env.iter().map(|(name, value)| (name, secrets.reveal(value))));
        command
    }
}

#[async_trait(?Send)]
impl Backend for Processes {
    async fn fetch_image(&mut self, _: &Destination, _: Say<'_>) -> Result<Option<Image>, Fault> {
        Ok(None)
    }

    async fn send_source(&self) -> Result<Vec<String>, Fault> {
        Ok(Vec::new())
    }

    fn pristine(&self) -> Arc<Pristine> {
        self.start.borrow().pristine.clone()
    }

    async fn sandbox(&self, step: &Step, gpus: &[Gpu]) -> Result<Box<dyn Sandbox>, Fault> {
        let folder = tempfile::tempdir_in(&self.shared.scratch).map_err(fault)?;
        let command = self.command(step, gpus, folder.path());
        let source = step.inputs.source.then(|| self.shared.snapshot.listing.root.clone());
        let planted = step
            .inputs
            .planted
            .as_ref()
            .map(|(path, text)| Ok((self.pristine().place_of_canary(path)?, text.clone())));
        let (planted, cancel) = (planted.transpose()?, self.shared.cancel.clone());
        let reads_changes = step.outputs.reads_workspace();
        let (prepared, caches) = (self.start.borrow().prepared.clone(), self.caches.clone());
        let fill = move || {
            let workspace = folder.path().join(WORKSPACE);
            [WORKSPACE, HOME, OUT]
                .iter()
                .try_for_each(|name| std::fs::create_dir_all(folder.path().join(name)))?;
            match (source, prepared) {
                (Some(_), Some(prepared)) => prepared.copy_to(folder.path(), &cancel)?,
                (Some(source), None) => copy_folder(&source, &workspace, &cancel)?,
                (None, _) => {}
            }
            caches.iter().try_for_each(|(name, place)| cache::link(folder.path(), name, place))?;
            planted.map_or(Ok(()), |(path, text)| plant(&workspace.join(path), &text))?;
            let stamps = if reads_changes { Stamps::of(&workspace)? } else { Stamps::default() };
            Ok((folder, stamps))
        };
        let filled = blocking(fill).await?;
        let (folder, stamps) =
            self.shared.unless_interrupted(async { filled.map_err(fault) }).await?;
        let (root, start) = (folder.path().to_owned(), self.start.clone());
        Ok(Box::new(Workdir { root, folder: Some(folder), command, stamps: stamps.into(), start }))
    }
}

fn plant(path: &Path, text: &str) -> io::Result<()> {
    path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    // What is there may be a link, which a write would follow.
    let _ = std::fs::remove_file(path);
    std::fs::write(path, text)
}

struct Workdir {
    root: PathBuf,
    /// `None` once later sandboxes start from it.
    folder: Option<TempDir>,
    command: Command,
    stamps: Arc<Stamps>,
    start: Rc<RefCell<Start>>,
}

async fn pump(
    pipe: Option<impl AsyncRead + Unpin>,
    stream: Stream,
    logs: &Logs,
) -> Result<(), Fault> {
    let (Some(mut pipe), mut buffer) = (pipe, vec![0; 64 << 10]) else { return Ok(()) };
    while let count @ 1.. = pipe.read(&mut buffer).await.map_err(fault)? {
        logs.write(stream, buffer[..count].to_vec().into()).await?;
    }
    Ok(())
}

impl Workdir {
    fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }
}

#[async_trait(?Send)]
impl Sandbox for Workdir {
    async fn run(
        &mut self,
        logs: &Logs,
        deadline: Deadline,
        started: &dyn Fn(Holder),
    ) -> Result<Ended, Fault> {
        let command =
            self.command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let (mut child, began) = (command.process_group(0).spawn().map_err(fault)?, Instant::now());
        let family = Family::new(child.id().unwrap_or_default(), &self.root).map_err(fault)?;
        started(Holder::Process(family.leader.clone()));
        let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
        let pumps = async {
            tokio::try_join!(pump(stdout, Stream::Stdout, logs), pump(stderr, Stream::Stderr, logs))
        };
        let job = async {
            let ending = tokio::select! {
                status = child.wait() => status.map_err(fault).map(|status| {
                    Ending::Code(status.code().unwrap_or(128 + status.signal().unwrap_or(0)).into())
                }),
                (stopped, grace) = deadline.passed() => {
                    family.signal(Signal::TERM).await;
                    let all_gone = async { (child.wait().await, family.gone().await) };
                    tokio::select! { _ = all_gone => {}, () = deadline.grace(grace) => {} }
                    stopped
                }
            };
            let time = began.elapsed();
            family.signal(Signal::KILL).await;
            let _ = tokio::time::timeout(DRAIN, child.wait()).await;
            ending.map(|ending| (ending, time))
        };
        let (mut pumps, mut job) = (std::pin::pin!(pumps), std::pin::pin!(job));
        let (ended, logs_are_whole) = tokio::select! {
            pumped = &mut pumps => {
                pumped?;
                (job.await, true)
            }
            ended = &mut job => (ended, tokio::time::timeout(DRAIN, pumps).await.ok().transpose()?.is_some()),
        };
        let ((ending, time), disks) = (ended?, [self.root.clone(), "/tmp".into()]);
        let disk_full = Some(disks.iter().any(|disk| machine::is_disk_full(disk)));
        Ok(Ended { ending, time, logs_are_whole, disk_full })
    }

    async fn interact(&mut self) -> Result<i64, Fault> {
        Ok(self.command.status().await.map_err(fault)?.code().unwrap_or(1).into())
    }

    fn archive(&self, part: Part) -> Option<Box<dyn Read + Send>> {
        let workspace = self.path(WORKSPACE);
        Some(match part {
            Part::ScriptFiles => pack::whole(self.path(OUT)),
            Part::Workspace => pack::whole(workspace),
            Part::File(path) => pack::whole(workspace.join(path)),
            Part::Elsewhere(path) => pack::whole(path.to_owned()),
            Part::Changes => pack::changes(
                workspace,
                self.stamps.clone(),
                self.start.borrow().pristine.witness().map(Path::to_owned),
            ),
        })
    }

    async fn written_elsewhere(&self) -> Result<Vec<PathBuf>, Fault> {
        Ok(vec![self.path(HOME)])
    }

    async fn become_start(&mut self, workspace: Manifest) -> Result<(), Fault> {
        let folder =
            self.folder.take().ok_or_else(|| Fault::internal("a sandbox is kept twice"))?;
        let prepared = blocking(move || Prepared::of(folder)).await?.map_err(fault)?;
        let mut start = self.start.borrow_mut();
        *start = Start {
            pristine: start.pristine.with_files(workspace).into(),
            prepared: Some(prepared.into()),
        };
        Ok(())
    }

    async fn remove(self: Box<Self>) -> Result<(), Fault> {
        let folder = self.folder;
        blocking(move || drop(folder)).await
    }
}
