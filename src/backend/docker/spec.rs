//! Works out a container's settings from a step and its target. `container` turns them into the
//! engine's request, and `commands` into a `docker` line, so the two cannot differ.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::container::VolumeMount;
use super::output::END_MARK;
use super::{client, outside};
use crate::backend::commands::secret_assignments;
use crate::backend::container_rules::trust_the_repository;
use crate::backend::script::{self, Layout};
use crate::backend::workspace::{Bind, Start};
use crate::backend::{Site, flags};
use crate::machine::{self, Gpu, ProcessId};
use crate::plan::Step;
use crate::secrets::Secrets;
use crate::source::Owner;
use crate::store::Role;
pub use crate::suite::WORKSPACE;
use crate::suite::{Container, EnvValue, Map};
use crate::text::{command, quote};

pub const OUT: &str = "/probegate/out";
/// A container whose files must be given back to this user has each of its folders here again.
pub const OWN_FOLDERS: &str = "/probegate-folders";
/// The file that holds a shell's secrets until it has started.
pub const VARIABLES: &str = "/probegate/variables";

/// What a container's standard input is.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Stdin {
    #[default]
    Closed,
    Pipe,
    Terminal,
}

impl Stdin {
    pub fn of_this_process() -> Self {
        if io::stdin().is_terminal() && io::stdout().is_terminal() {
            Self::Terminal
        } else {
            Self::Pipe
        }
    }
}

#[derive(Default)]
pub struct Spec {
    pub image: String,
    /// With its mounts made absolute.
    pub container: Container,
    /// GPU nodes: each one's path here, and in the container.
    pub nodes: Vec<(PathBuf, String)>,
    pub groups: Vec<u32>,
    pub env: Map<EnvValue>,
    pub command: Vec<String>,
    pub timeout: Duration,
    pub stdin: Stdin,
    /// Our own mounts, beside the suite's.
    pub binds: Vec<Bind>,
    pub volumes: Vec<VolumeMount>,
    /// The folder of its target's state.
    pub state: Option<PathBuf>,
}

impl Spec {
    pub fn new(
        site: &Site,
        settings: &Container,
        step: &Step,
        image: &str,
        gpus: &[Gpu],
        stale: &[String],
    ) -> Self {
        let mut step = step.clone();
        if settings.privileged && !step.emulated {
            machine::add_masks(&mut step.env, &site.machine.indexes_among_all(gpus));
        }
        let mut container = settings.clone();
        container.mounts = settings.mounts.iter().map(|mount| site.in_full(mount)).collect();
        let attaches = step.profiler.as_ref().is_some_and(|it| it.profile.attach.is_some());
        if attaches && !container.cap_add.iter().any(|name| name == "SYS_PTRACE") {
            container.cap_add.push("SYS_PTRACE".into());
        }
        trust_the_repository(site, &mut step.env);
        let layout = Layout { root: "", in_container: true, stale, with_git: site.source.with_git };
        Self {
            image: image.into(),
            container,
            nodes: site.machine.nodes(gpus),
            groups: site.machine.groups(gpus),
            env: step.env.clone(),
            command: script::command_line(&step, &layout),
            timeout: step.timeout.0,
            ..Self::default()
        }
    }

    /// For a container that is never started.
    pub fn idle(image: &str) -> Self {
        Self { image: image.into(), command: vec!["true".into()], ..Self::default() }
    }

    /// Takes out the variables that the container's own settings must not hold. The engine writes
    /// those settings to its disk, and copies those of `prepare` into the image that jobs start from.
    pub fn take_variables(&mut self, step: &Step, secrets: &Secrets) -> Map<String> {
        let is_prepare = step.role == Role::Prepare;
        let mut variables = if is_prepare { client::proxies() } else { Map::new() };
        for (name, value) in std::mem::take(&mut self.env) {
            if is_prepare || matches!(value, EnvValue::Secret(_)) {
                variables.insert(name, secrets.reveal(&value).to_owned());
            } else {
                self.env.insert(name, value);
            }
        }
        variables
    }

    /// Runs the command under `supervise.sh`, and returns what that must read from stdin. With a
    /// `runner`, it gives the step's files to that user afterwards. `places` are of caches and volumes.
    pub fn supervise(
        &mut self,
        step: &Step,
        start: &Start,
        mut places: Vec<PathBuf>,
        variables: &Map<String>,
        runner: Option<Owner>,
    ) -> Option<String> {
        let writable = self.container.mounts.iter().filter(|mount| !mount.is_read_only());
        let mut disks = vec![WORKSPACE, "/probegate", "/tmp"];
        disks.extend(writable.map(|mount| mount.target.as_str()));
        let arrived = if step.inputs.source { start.first_and_last_file() } else { Vec::new() };
        places.extend(self.container.mounts.iter().map(|mount| mount.place()));
        let watched = outside::folders_above(&places).into_iter().map(Path::to_string_lossy);
        let settings = [
            ("WATCHED", command(watched.filter(|_| step.role == Role::Prepare))),
            ("END_MARK", END_MARK.into()),
            ("RUN", ProcessId::current().to_string()),
            ("NEWLINE", "\n".into()),
            ("READS_VARIABLES", if variables.is_empty() { "" } else { "yes" }.into()),
            ("IS_PREPARE", if step.role == Role::Prepare { "yes" } else { "" }.into()),
            ("ARRIVED", command(arrived.iter().map(|path| path.to_string_lossy()))),
            ("DISKS", command(disks)),
            ("WORKSPACE", WORKSPACE.into()),
        ];
        self.run_under(script::SUPERVISE, &settings, runner);
        if variables.is_empty() {
            return None;
        }
        self.stdin = Stdin::Pipe;
        let on_one_line = |value: &str| quote(value).replace('\n', r#"'"$pg_newline"'"#);
        let lines =
            variables.iter().map(|(name, value)| format!("export {name}={}\n", on_one_line(value)));
        Some(format!("{}{END_MARK}\n", lines.collect::<String>()))
    }

    /// Runs a shell's command under `attend.sh`, and returns what that must find in [`VARIABLES`].
    pub fn attend(&mut self, variables: &Map<String>, runner: Option<Owner>) -> String {
        self.stdin = Stdin::of_this_process();
        self.run_under(script::ATTEND, &[("VARIABLES", VARIABLES.into())], runner);
        variables.iter().map(|(name, value)| format!("export {name}={}\n", quote(value))).collect()
    }

    fn run_under(&mut self, script: &str, settings: &[(&str, String)], runner: Option<Owner>) {
        let runner = runner.map(|runner| runner.to_string()).unwrap_or_default();
        let common = [("RUNNER", runner), ("OWN", OWN_FOLDERS.into())];
        let all =
            settings.iter().chain(&common).map(|(name, value)| (name.to_string(), value.clone()));
        self.command = script::sh(&all.collect::<Vec<_>>(), &[script], &self.command);
    }

    /// `docker VERB …` for a shell, running `program`. It names secrets but holds none. `verb` and
    /// `image` are already quoted.
    pub fn line(&self, verb: &str, image: &str, program: &[String]) -> String {
        let mut words = vec!["--init".to_owned()];
        let node = |(here, there): &(PathBuf, String)| {
            if here == Path::new(there) {
                there.clone()
            } else {
                format!("{}:{there}", here.display())
            }
        };
        flags::add(&mut words, "--device", self.nodes.iter().map(node));
        flags::add(&mut words, "--group-add", &self.groups);
        words.extend(flags::container_flags(&self.container));
        flags::add(&mut words, "--env", env_values(&self.env));
        flags::add(&mut words, "--workdir", [WORKSPACE]);
        flags::add(&mut words, "--entrypoint", program.first());
        let arguments: String =
            program.iter().skip(1).map(|it| format!(" {}", quote(it))).collect();
        format!(
            "{}docker {verb} {} {image}{arguments}",
            secret_assignments(&self.env),
            command(words)
        )
    }
}

/// What follows each `--env`. A secret is only named.
pub fn env_values(env: &Map<EnvValue>) -> impl Iterator<Item = String> {
    env.iter().map(|(name, value)| match value {
        EnvValue::Text(text) => format!("{name}={text}"),
        EnvValue::Secret(_) => name.clone(),
    })
}
