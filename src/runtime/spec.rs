//! A container's settings, from which both the engine's request and a `docker` line are made.

use std::path::{Path, PathBuf};

use super::script::{self, Step};
use crate::host::{Gpu, Machine};
use crate::suite::{Container, EnvValue, Map, Work};
use crate::text::command;

pub const WORKSPACE: &str = "/workspace";
pub const OUT: &str = "/probegate/out";

pub struct Spec {
    pub image: String,
    /// With its mounts made absolute.
    pub container: Container,
    /// GPU nodes: each one's path here, and in the container.
    pub nodes: Vec<(PathBuf, String)>,
    pub groups: Vec<u32>,
    pub env: Map<EnvValue>,
    /// The arguments of `sh`.
    pub arguments: Vec<String>,
}

/// Where a suite's jobs run from.
#[derive(Clone)]
pub struct Site {
    pub machine: Machine,
    /// The suite's folder.
    pub folder: PathBuf,
    pub source: PathBuf,
    pub with_git: bool,
}

pub fn absolute(path: &Path) -> String {
    path.canonicalize()
        .or_else(|_| std::path::absolute(path))
        .unwrap_or(path.into())
        .display()
        .to_string()
}

impl Spec {
    pub fn new(site: &Site, work: &Work, step: Step, image: &str, gpus: &[Gpu]) -> Self {
        let mut container = work.container.clone();
        for mount in &mut container.mounts {
            // A bare word names a volume.
            if let Some((source, rest)) =
                mount.split_once(':').filter(|m| m.0.contains('/') || m.0.starts_with('.'))
                && !source.starts_with('/')
            {
                *mount = format!("{}:{rest}", absolute(&site.folder.join(source)));
            }
        }
        let mut defaults = vec![("HOME", "/probegate/home")];
        if site.with_git {
            // The copy is root's, and git refuses another user's repository.
            defaults.extend([
                ("GIT_CONFIG_COUNT", "1"),
                ("GIT_CONFIG_KEY_0", "safe.directory"),
                ("GIT_CONFIG_VALUE_0", WORKSPACE),
            ]);
        }
        let defaults =
            defaults.into_iter().map(|(name, value)| (name.into(), EnvValue::Text(value.into())));
        Self {
            image: image.into(),
            container,
            nodes: site.machine.nodes(gpus),
            groups: site.machine.groups(gpus),
            env: defaults.chain(work.env.clone()).collect(),
            arguments: script::arguments(work, step, OUT),
        }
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
        for (name, values) in
            [("volume", mounts), ("cap-add", cap_add), ("security-opt", security_opt)]
        {
            flag(name, &mut values.iter().cloned());
        }
        flag("ulimit", &mut ulimits.iter().map(|(name, limit)| format!("{name}={limit}")));
        flag(
            "env",
            &mut self.env.iter().map(|(name, value)| match value {
                EnvValue::Text(text) => format!("{name}={text}"),
                _ => name.clone(),
            }),
        );
        flag("workdir", &mut [WORKSPACE.to_owned()].into_iter());
        flag("entrypoint", &mut program.iter().take(1).cloned());
        words.push(self.image.clone());
        words.extend(program.iter().skip(1).cloned());
        format!("{}docker {}", secret_assignments(&self.env), command(words))
    }
}

/// `NAME="$FROM" ` for each secret. The suite's names are checked to be plain words.
pub fn secret_assignments(env: &Map<EnvValue>) -> String {
    let assignment = |(name, value): (&String, &EnvValue)| match value {
        EnvValue::Secret(secret) => Some(format!("{name}=\"${}\" ", secret.from_env)),
        _ => None,
    };
    env.iter().filter_map(assignment).collect()
}
