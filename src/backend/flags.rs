//! Turns a suite's settings into flags of `docker`, for the commands that `repro --print` writes
//! and for a bundle's script.

use crate::suite::{Build, Container};

/// The flags of `docker build`, less those that name a file or a tag.
pub fn build_flags(build: &Build) -> Vec<String> {
    let mut words = Vec::new();
    for (name, value) in &build.args {
        words.extend(["--build-arg".into(), format!("{name}={value}")]);
    }
    if let Some(stage) = &build.target {
        words.extend(["--target".into(), stage.clone()]);
    }
    if let Some(network) = &build.network {
        words.extend(["--network".into(), network.clone()]);
    }
    words
}

/// The flags of `docker run`.
pub fn container_flags(container: &Container) -> Vec<String> {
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
        privileged,
        pids_limit,
        group_add,
    } = container;
    let mut words = Vec::new();
    if *privileged {
        words.push("--privileged".into());
    }
    add(&mut words, "--device", devices);
    add(&mut words, "--group-add", group_add);
    add(&mut words, "--pids-limit", pids_limit);
    add(&mut words, "--network", network);
    add(&mut words, "--user", user);
    add(&mut words, "--ipc", ipc);
    add(&mut words, "--shm-size", shm);
    add(&mut words, "--memory", memory);
    add(&mut words, "--memory-swap", memory);
    add(&mut words, "--volume", mounts);
    add(&mut words, "--cap-add", cap_add);
    add(&mut words, "--security-opt", security_opt);
    add(&mut words, "--ulimit", ulimits.iter().map(|(name, limit)| format!("{name}={limit}")));
    words
}

/// Adds the flag once for each value.
pub(super) fn add(
    words: &mut Vec<String>,
    flag: &str,
    values: impl IntoIterator<Item = impl ToString>,
) {
    for value in values {
        words.extend([flag.to_owned(), value.to_string()]);
    }
}
