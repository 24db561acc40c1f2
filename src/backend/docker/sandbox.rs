//! Runs one step's container: it starts it, follows its `output`, stops it at its deadline, and
//! sees that its files are then in our folders and ours. `launcher` makes the container.

use std::cell::{Cell, OnceCell};
use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use bollard::container::AttachContainerResults;
use tokio::io::AsyncWriteExt;

use super::container::EngineContainer;
use super::engine::silent;
use super::launcher::{Containers, Extras};
use super::output::{self, Marks};
use super::spec::Stdin;
use super::trailer::Trailer;
use super::unpack::Unpacking;
use super::{commit, outside, ownership, standby};
use crate::backend::deadline::{Request, Stop};
use crate::backend::keep::copy_failed;
use crate::backend::local::remove_tree;
use crate::backend::state::State;
use crate::backend::workspace::Kind;
use crate::backend::{Deadline, Ended, Launch, Logs, Process, ReadOutside, Started, blocking};
use crate::machine::Holder;
use crate::outcome::Fault;
use crate::plan::CacheUse;
use crate::source::FileTime;
use crate::store::{Ending, Role};

/// After its command, a container may still give back the files that it made.
const TIDYING: Duration = Duration::from_secs(300);
/// The status of a shell that was killed, and so wrote no mark.
const KILLED: i64 = 137;
/// How many links in mounts are followed to an expected file.
const MAX_LINKS: usize = 8;

pub struct InContainer {
    pub target: Rc<Containers>,
    pub container: EngineContainer,
    pub extras: Extras,
    pub launch: Launch,
    /// For a container that is already waiting for its step.
    pub standby: Cell<Option<AttachContainerResults>>,
    /// For `prepare`, once it has started: what reads its changes.
    pub helper: OnceCell<Result<Option<EngineContainer>, Fault>>,
    /// `prepare` changed one of [`outside::folders_above`].
    pub has_changed_a_folder: bool,
    /// The files that `prepare` wrote outside its folders, and left with times from before it.
    pub old_files: Arc<Mutex<BTreeSet<PathBuf>>>,
    pub created: FileTime,
}

fn connection_lost() -> Fault {
    Fault::runner("the engine's connection was cut while the job ran, so its log is not whole")
}

/// Whether a container that ended in this way must have written its end marks.
fn should_have_marks(ending: Ending) -> bool {
    matches!(ending, Ending::Code(code) if code != KILLED) && !ending.is_failure_to_start()
}

impl InContainer {
    /// Waits for the output to close and for the exit status. Each must soon follow the other.
    async fn output_and_status(
        &self,
        pump: impl Future<Output = Result<(), Fault>>,
    ) -> Result<i64, Fault> {
        let patience = self.container.engine.patience;
        let mut pump = std::pin::pin!(pump);
        let mut status = std::pin::pin!(self.container.wait());
        tokio::select! {
            status = &mut status => {
                let status = status?;
                let pumped = tokio::time::timeout(patience, pump).await;
                pumped.map_err(|_| silent("pass on the job's output", patience))??;
                Ok(status)
            }
            pumped = &mut pump => {
                pumped?;
                tokio::time::timeout(patience, status).await.map_err(|_| connection_lost())?
            }
        }
    }

    /// Makes each request, and then sends KILL. `ended` resolves when the container has stopped.
    async fn stop(
        &self,
        mut ended: impl Future + Unpin,
        deadline: &Deadline,
        requests: &[Request],
    ) -> Result<(), Fault> {
        // Sending a signal fails if the container has just ended, so only `ended` is believed.
        for request in requests {
            let signal = async {
                let _ = self.container.signal(request.signal).await;
                std::future::pending::<()>().await
            };
            tokio::select! {
                _ = &mut ended => return Ok(()),
                _ = signal => {}
                () = deadline.grace(request.grace) => {}
            }
        }
        let kill = async {
            let _ = self.container.kill().await;
            std::future::pending::<()>().await
        };
        tokio::select! {
            _ = &mut ended => Ok(()),
            _ = kill => Ok(()),
            () = deadline.grace(self.container.engine.patience) => Err(Fault::runner(
                "the job was not seen to stop after KILL: the engine is silent, or the GPU is hung; run `probegate doctor`",
            )),
        }
    }

    /// Starts the container, and gives it its variables.
    async fn begin(&self) -> Result<AttachContainerResults, Fault> {
        let mut input = self.extras.variables.clone();
        let mut attached = match self.standby.take() {
            Some(attached) => {
                input.get_or_insert_default().insert_str(0, standby::GO);
                attached
            }
            None => self.container.start(input.is_some()).await?,
        };
        if let Some(variables) = input {
            let send = async {
                attached.input.write_all(variables.as_bytes()).await?;
                attached.input.flush().await
            };
            let sent = self.container.engine.answer("take the job's variables", send).await?;
            sent.map_err(|_| connection_lost())?;
        }
        Ok(attached)
    }

    /// Does during `prepare` what would otherwise follow it.
    async fn look_ahead(&self) {
        if self.launch.step.role != Role::Prepare {
            return;
        }
        let Containers { shared, image, .. } = &*self.target;
        let helper = shared.unless_interrupted(outside::helper_for(&self.container, image)).await;
        if self.helper.get_or_init(|| helper).is_ok() {
            // Without it, the job starts a container of its own.
            let _ = shared.unless_interrupted(self.target.start_standby(&self.launch)).await;
        }
    }

    /// Follows the container to its end or its deadline. `marks` is filled in as its output comes.
    async fn follow(
        &self,
        mut attached: AttachContainerResults,
        logs: &Logs,
        deadline: Deadline,
        marks: &Marks,
    ) -> Result<Ended, Fault> {
        let began = Instant::now();
        let mut ended =
            std::pin::pin!(self.output_and_status(output::pump(&mut attached, logs, marks)));
        let overdue = async {
            match marks.both.run_until_cancelled(deadline.passed()).await {
                Some(passed) => passed,
                None => {
                    deadline.grace(TIDYING).await;
                    Stop { ending: Err(silent("end the container", TIDYING)), requests: Vec::new() }
                }
            }
        };
        let ending = tokio::select! {
            () = marks.success.cancelled() => Ending::SUCCESS,
            status = &mut ended => {
                let ending = self.container.ending(status?).await?;
                if marks.when.get().is_none() && should_have_marks(ending) {
                    return Err(connection_lost());
                }
                ending
            }
            stop = overdue => {
                let seen_to_stop = self.stop(&mut ended, &deadline, &stop.requests).await;
                let ending = stop.ending?;
                seen_to_stop?;
                ending
            }
        };
        let time = marks.when.get().unwrap_or_else(Instant::now) - began;
        Ok(Ended { ending, time, logs_are_whole: marks.when.get().is_some(), disk_full: None })
    }

    async fn send_caches(&self) -> Result<(), Fault> {
        let Some(courier) = &self.extras.courier else { return Ok(()) };
        let _alone = self.target.caches_in_transit.lock().await;
        self.target.shared.unless_interrupted(courier.send_caches()).await
    }

    /// Once the container, which `began` then, has ended.
    async fn take_files_back(&self, began: FileTime, trailer: &Trailer) -> Result<(), Fault> {
        let Launch { step, caches, checkout, .. } = &self.launch;
        let are_wanted = checkout.is_some()
            || step.outputs.script_files
            || step.outputs.reads_workspace()
            || (step.inputs.caches == CacheUse::Shared && !caches.is_empty());
        if let Some(courier) = self.extras.courier.as_ref().filter(|_| are_wanted) {
            let _alone = self.target.caches_in_transit.lock().await;
            courier.bring_back(began).await?;
        }
        for folder in self.extras.own_folders.iter().filter(|_| !trailer.has_given_back) {
            if ownership::has_others_files(folder).await? {
                self.container.engine.give_back(&self.target.image, folder).await?;
            }
        }
        Ok(())
    }
}

#[async_trait(?Send)]
impl Process for InContainer {
    async fn run(
        &mut self,
        logs: &Logs,
        deadline: Deadline,
        started: Started<'_>,
    ) -> Result<Ended, Fault> {
        self.send_caches().await?;
        started(Holder::Container(self.container.id.clone()));
        let began = FileTime::now();
        let marks = Marks::default();
        let ended = async {
            let attached = self.target.shared.unless_interrupted(self.begin()).await?;
            tokio::join!(self.follow(attached, logs, deadline, &marks), self.look_ahead()).0
        };
        let ended = ended.await;
        let trailer = marks.trailer.take();
        self.container.is_ending = trailer.has_succeeded;
        self.has_changed_a_folder = !trailer.has_same_folders;
        if trailer.lacked_source {
            return Err(Fault::runner(
                "the source did not arrive in the container, though the engine took it; run `probegate doctor`",
            ));
        }

        let taken = self.take_files_back(began, &trailer).await;
        let ended = ended?;
        taken?;
        Ok(Ended { disk_full: trailer.disk_full, ..ended })
    }

    async fn interact(&mut self, started: Started<'_>) -> Result<i64, Fault> {
        self.send_caches().await?;
        started(Holder::Container(self.container.id.clone()));
        let began = FileTime::now();
        let shell = self.container.shell(Stdin::of_this_process());
        let status = self.target.shared.unless_interrupted(shell).await;
        if status.is_err() {
            self.container.remove().await?;
        }
        self.take_files_back(began, &Trailer::default()).await?;
        if let Some(checkout) = &self.launch.checkout
            && self.extras.is_root
            && self.extras.courier.is_none()
        {
            self.container
                .engine
                .give_back_checkout(&self.target.image, &checkout.source, began)
                .await?;
        }
        status
    }

    async fn refresh(&self, paths: &[PathBuf]) -> Result<(), Fault> {
        let view = &self.extras.view;
        remove_tree(&view.rest).map_err(copy_failed)?;
        for path in paths {
            // What comes may be a link, and then what it leads to is needed too.
            for _ in 0..MAX_LINKS {
                let Ok(seen) = view.follow(&view.workspace.join(path)) else { break };
                let here = view.on_this_machine(&seen);
                if !here.starts_with(&view.rest) {
                    break;
                }
                self.container.wait_until_readable().await?;
                let tar = self.container.download(&seen.to_string_lossy());
                let fetch = move || {
                    fs::create_dir_all(here.parent().unwrap_or(&here))?;
                    Unpacking::default().unpack(tar, &|path| Some(here.join(path)))?;
                    Ok(here.is_symlink())
                };
                if !blocking(fetch).await?.map_err(copy_failed)? {
                    break;
                }
            }
        }
        Ok(())
    }

    fn read_outside(&self) -> ReadOutside {
        let container = self.container.clone();
        let helper = self.helper.get().cloned().unwrap_or(Ok(None));
        let has_changed_a_folder = self.has_changed_a_folder;
        let (old_files, created) = (self.old_files.clone(), self.created);
        Box::new(move |visit| {
            let mut old_files = old_files.lock().unwrap_or_else(PoisonError::into_inner);
            let has_changed = outside::read(&container, helper?, &mut |found| {
                let is_old = FileTime::of(found.modified).seconds() < created.seconds();
                if is_old && found.kind == Kind::File {
                    old_files.insert(found.path.to_owned());
                }
                visit(found)
            });
            Ok(has_changed? || has_changed_a_folder)
        })
    }

    async fn keep_outside(&mut self, state: &State, is_lasting: bool) -> Result<String, Fault> {
        self.container.wait_until_readable().await?;
        if let Some(Ok(Some(helper))) = self.helper.get() {
            let old = self.old_files.lock().unwrap_or_else(PoisonError::into_inner).clone();
            outside::show_hidden_edits(&self.container, helper, old).await?;
        }
        // The engine goes on with a commit that we stop waiting for, so only success counts down.
        let commits = &self.target.docker.commits;
        commits.update(|count| count + 1);
        let image = self.container.commit().await?;
        commits.update(|count| count - 1);
        if is_lasting {
            self.container.engine.add_name(&image, &commit::name_for(state.folder())).await?;
        }
        Ok(image)
    }

    async fn remove(self: Box<Self>) -> Result<(), Fault> {
        // The target's jobs are waiting for this.
        if let Some(Ok(helper)) = self.helper.get() {
            let docker = &self.target.docker;
            helper.iter().for_each(|helper| docker.remove_meanwhile(helper.clone()));
            if self.container.is_ending && self.extras.courier.is_none() {
                docker.remove_meanwhile(self.container);
                return Ok(());
            }
        }
        self.container.remove().await?;
        self.extras.remove(&self.container.engine).await
    }
}
