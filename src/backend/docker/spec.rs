//! A container's settings, from which both the engine's request and a `docker` line are made.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::overlay::CHANGES;
use crate::backend::script::{self, Layout};
use crate::backend::workspace::{CHANGED_FILES, END_MARK, NAMES};
use crate::backend::{Pristine, Site};
use crate::machine::Gpu;
use crate::plan::Step;
use crate::secrets::Secrets;
use crate::store::Role;
pub use crate::suite::WORKSPACE;
use crate::suite::{Container, EnvValue, Map};
use crate::text::{command, quote};

pub const OUT: &str = "/probegate/out";

/// A script that sets a step's variables, which the step removes as it starts.
pub const VARIABLES: &str = "/probegate/variables";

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
    /// For a line that runs a job's own command, with no script to enter this folder first.
    pub workdir: Option<String>,
    pub timeout: Duration,
    pub interactive: bool,
}

pub fn absolute(path: &Path) -> String {
    path.canonicalize()
        .or_else(|_| std::path::absolute(path))
        .unwrap_or(path.into())
        .display()
        .to_string()
}

impl Spec {
    pub fn new(
        site: &Site,
        settings: &Container,
        step: &Step,
        image: &str,
        gpus: &[Gpu],
        mounted: &[PathBuf],
    ) -> Self {
        let mounts = settings.mounts.iter().map(|mount| match mount.host_path(&site.folder) {
            Some(path) if !mount.source.starts_with('/') => mount.with_source(absolute(&path)),
            _ => mount.clone(),
        });
        // The copy is root's, and git refuses another user's repository.
        let trust = [
            ("GIT_CONFIG_COUNT", "1"),
            ("GIT_CONFIG_KEY_0", "safe.directory"),
            ("GIT_CONFIG_VALUE_0", WORKSPACE),
        ];
        let trust = trust.into_iter().filter(|_| site.source.with_git);
        let trust = trust.map(|(name, value)| (name.into(), EnvValue::Text(value.into())));
        Self {
            image: image.into(),
            container: Container { mounts: mounts.collect(), ..settings.clone() },
            nodes: site.machine.nodes(gpus),
            groups: site.machine.groups(gpus),
            env: trust.chain(step.env.clone()).collect(),
            command: script::command_line(step, &Layout { root: "", in_container: true, mounted }),
            workdir: None,
            timeout: step.timeout.0,
            interactive: step.role == Role::Shell,
        }
    }

    /// For a container that is never started.
    pub fn idle(image: &str) -> Self {
        Self { image: image.into(), command: vec!["true".into()], ..Self::default() }
    }

    /// Moves the variables into a script for [`VARIABLES`], since an image that is made from a
    /// container keeps those of the container.
    pub fn take_variables(&mut self, proxies: Map<String>, secrets: &Secrets) -> String {
        let own = std::mem::take(&mut self.env);
        let own = own.iter().map(|(name, value)| (name, secrets.reveal(value)));
        let all = proxies.iter().map(|(name, value)| (name, value.as_str())).chain(own);
        let read = format!(". {VARIABLES} && command -p rm {VARIABLES} && exec \"$@\"");
        self.command = script::sh(&[], &[&read], &self.command);
        all.map(|(name, value)| format!("export {name}={}\n", quote(value))).collect()
    }

    /// Runs the command under `supervise.sh`, which lists the changes to `changes_to` if it is given.
    pub fn supervised(self, step: &Step, changes_to: Option<&Pristine>) -> Self {
        if step.role == Role::Shell {
            return self;
        }
        let writable = self.container.mounts.iter().filter(|mount| !mount.is_read_only());
        let disks = [WORKSPACE, "/probegate", "/tmp"]
            .into_iter()
            .chain(writable.map(|mount| &*mount.target));
        let witness = changes_to.and_then(Pristine::witness);
        let variables = [
            ("END_MARK", END_MARK.into()),
            ("DISKS", command(disks)),
            (
                "CHANGES",
                changes_to.map(|_| format!("{CHANGES}/{CHANGED_FILES}")).unwrap_or_default(),
            ),
            ("NAMES", format!("{CHANGES}/{NAMES}")),
            ("WITNESS", witness.map(|path| path.display().to_string()).unwrap_or_default()),
        ];
        let variables = variables.map(|(name, value)| (name.to_owned(), value));
        Self { command: script::sh(&variables, &[script::SUPERVISE], &self.command), ..self }
    }

    /// `docker VERB …` for a shell, running `program`. It names secrets but holds none.
    pub fn line(&self, verb: &[&str], program: &[String]) -> String {
        let Container {
            network,
            shm,
            user,
            mounts,
            devices,
            cap_add,
            security_opt,
            ulimits,
            memory,
            ipc,
        } = &self.container;
        let mut words: Vec<String> =
            verb.iter().chain(&["--init"]).map(|&word| word.into()).collect();
        let mut flag = |name: &str, values: &mut dyn Iterator<Item = String>| {
            words.extend(values.flat_map(|value| [format!("--{name}"), value]));
        };
        let node = |(here, there): &(PathBuf, String)| match here == Path::new(there) {
            true => there.clone(),
            false => format!("{}:{there}", here.display()),
        };
        flag("device", &mut self.nodes.iter().map(node).chain(devices.clone()));
        flag("group-add", &mut self.groups.iter().map(u32::to_string));
        for (name, value) in [("network", network), ("user", user), ("ipc", ipc)] {
            flag(name, &mut value.iter().cloned());
        }
        for (name, size) in [("shm-size", shm), ("memory", memory), ("memory-swap", memory)] {
            flag(name, &mut size.iter().map(ToString::to_string));
        }
        flag("volume", &mut mounts.iter().map(ToString::to_string));
        for (name, values) in [("cap-add", cap_add), ("security-opt", security_opt)] {
            flag(name, &mut values.iter().cloned());
        }
        flag("ulimit", &mut ulimits.iter().map(|(name, limit)| format!("{name}={limit}")));
        flag("env", &mut env_values(&self.env));
        flag("workdir", &mut [self.workdir.clone().unwrap_or(WORKSPACE.into())].into_iter());
        flag("entrypoint", &mut program.iter().take(1).cloned());
        words.push(self.image.clone());
        words.extend(program.iter().skip(1).cloned());
        format!("{}docker {}", secret_assignments(&self.env), command(words))
    }
}

/// What follows each `--env`. A secret is only named.
pub fn env_values(env: &Map<EnvValue>) -> impl Iterator<Item = String> {
    env.iter().map(|(name, value)| match value {
        EnvValue::Text(text) => format!("{name}={text}"),
        EnvValue::Secret(_) => name.clone(),
    })
}

/// `NAME="$FROM" ` for each secret. The suite's names are checked to be plain words.
pub fn secret_assignments(env: &Map<EnvValue>) -> String {
    let assignment = |(name, value): (&String, &EnvValue)| match value {
        EnvValue::Secret(secret) => Some(format!("{name}=\"${}\" ", secret.from_env)),
        _ => None,
    };
    env.iter().filter_map(assignment).collect()
}
