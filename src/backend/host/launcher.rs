//! Starts each step of a target as a process of this machine.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use async_trait::async_trait;
use tokio::process::Command;

use super::commands::variables;
use super::namespace::{self, Namespace};
use super::{Host, surroundings};
use crate::backend::local::process::{self, Scope};
use crate::backend::local::{self, fault};
use crate::backend::workspace::layout::{HOME, WORKSPACE};
use crate::backend::workspace::{Bind, View};
use crate::backend::{
    Abilities, Deadline, Ended, Launch, Launcher, Logs, Paths, Process, Shared, Started, script,
};
use crate::machine::MASKS;
use crate::outcome::Fault;
use crate::suite::Work;

pub struct OnHost {
    host: Host,
    shared: Rc<Shared>,
    /// Its steps must see the same paths.
    keeps_builds: bool,
    namespace: OnceCell<Namespace>,
}

impl OnHost {
    pub fn new(host: Host, shared: Rc<Shared>, work: &Work) -> Self {
        let keeps_builds = work.prepare.is_some() || !work.caches.is_empty();
        Self { host, shared, keeps_builds, namespace: OnceCell::new() }
    }

    fn command(&self, launch: &Launch, words: &[String]) -> Command {
        let Launch { step, gpus, seen_root, .. } = launch;
        let secrets = &self.shared.secrets;
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).current_dir(launch.root.join(WORKSPACE));
        command.env(local::MARK, &launch.own);
        // The state may lie in another repository, such as a home folder's.
        command.env("GIT_CEILING_DIRECTORIES", seen_root);
        // An image keeps tools and settings in its user's home.
        if self.host == Host::ForHostTargets {
            command.env("HOME", seen_root.join(HOME));
            for name in surroundings::OF_HOME {
                command.env_remove(name);
            }
        }
        for name in secrets.names().map(String::as_str).chain(MASKS) {
            command.env_remove(name);
        }
        let env = variables(step, gpus);
        command.envs(env.iter().map(|(name, value)| (name, secrets.reveal(value))));
        command
    }
}

#[async_trait(?Send)]
impl Launcher for OnHost {
    async fn attach(&self, state: &Path) -> Result<Abilities, Fault> {
        if state.to_str().is_none() {
            let state = state.display();
            return Err(Fault::runner(format!(
                "{state} is not UTF-8; set XDG_CACHE_HOME to a path that is"
            )));
        }
        let mut abilities =
            Abilities { paths: Paths::InFirstSlot, has_live_shell: true, ..Abilities::default() };
        // In a user namespace sudo does not work, so a run that needs none has none.
        let is_needed = !self.shared.is_serial || rustix::process::geteuid().is_root();
        if self.keeps_builds && is_needed {
            match Namespace::find(state).await {
                Ok(namespace) => {
                    abilities.paths = Paths::InNamespace;
                    abilities.has_overlays = self.namespace.get_or_init(|| namespace).has_overlays;
                }
                Err(why) => {
                    abilities.why_slow =
                        Some(format!("{}: {why}; {}", namespace::MISSING, namespace::REMEDY));
                }
            }
        }
        Ok(abilities)
    }

    async fn create(self: Rc<Self>, mut launch: Launch) -> Result<(Box<dyn Process>, View), Fault> {
        if launch.checkout.is_some() {
            process::in_foreground(&mut launch.step);
        }
        let stale = launch.start.stale_files(&launch.step);
        let mut words =
            script::command_line(&launch.step, &launch.layout(&self.shared.site, &stale));
        let workspace = launch.seen_root.join(WORKSPACE);
        let binds = [&[Bind::new(&launch.root, &launch.seen_root)], &launch.caches[..]].concat();
        let mut started = None;
        if let Some(namespace) = self.namespace.get().filter(|_| launch.paths == Paths::InNamespace)
        {
            words = namespace.around(&words, &binds, &workspace, &launch.own).map_err(fault)?;
            started = Some(launch.own.join(namespace::STARTED));
        }
        let process = HostProcess {
            command: self.command(&launch, &words),
            own: launch.own,
            shared: self.shared.clone(),
            started,
        };
        Ok((Box::new(process), View { workspace, binds, rest: "/".into() }))
    }
}

struct HostProcess {
    command: Command,
    own: PathBuf,
    shared: Rc<Shared>,
    /// The file that shows that its namespace was set up, if it has one.
    started: Option<PathBuf>,
}

#[async_trait(?Send)]
impl Process for HostProcess {
    async fn run(
        &mut self,
        logs: &Logs,
        deadline: Deadline,
        started: Started<'_>,
    ) -> Result<Ended, Fault> {
        let scope = Scope::ProcessGroup;
        let ended =
            process::run(&mut self.command, &self.own, scope, logs, deadline, started).await?;
        if self.started.as_ref().is_some_and(|file| !file.exists()) {
            return Err(Fault::runner(
                "the job's folders could not be mounted; stderr.log says why",
            ));
        }
        Ok(ended)
    }

    async fn interact(&mut self, started: Started<'_>) -> Result<i64, Fault> {
        process::attend(&mut self.command, &self.own, &self.shared.cancel, started).await
    }
}
