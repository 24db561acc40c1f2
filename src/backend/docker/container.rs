//! Wraps the engine's requests for one container: to create, fill, start, signal, read and remove
//! it. It turns a `spec` into the engine's settings.

use std::collections::HashMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bollard::container::AttachContainerResults;
use bollard::errors::Error;
use bollard::exec::StartExecOptions;
use bollard::models::{
    ContainerCreateBody, DeviceMapping, ExecConfig, HostConfig, HostConfigLogConfig, Mount,
    MountType, MountVolumeOptions, ResourcesUlimits,
};
use bollard::query_parameters::{
    AttachContainerOptions, ContainerArchiveInfoOptions, DownloadFromContainerOptions,
    EventsOptions, KillContainerOptions, ListContainersOptions, UploadToContainerOptions,
};
use futures_util::{StreamExt, stream};
use tokio::sync::Notify;
use tokio_util::io::{ReaderStream, StreamReader, SyncIoBridge};

use super::engine::{Engine, explain, failed, is_missing, once_settled, silent};
use super::labels::{self, Kind};
use super::spec::{Spec, Stdin, WORKSPACE, env_values};
use crate::backend::blocking;
use crate::backend::deadline::StopSignal;
use crate::backend::workspace::Access;
use crate::outcome::Fault;
use crate::source::{Archive, Owner};
use crate::store::Ending;

const OUTSIDER: &str = "look for a cleanup job on this runner";
const CHUNK: usize = 256 << 10;

/// A tar on its way into a container.
pub type Upload<'a> = Archive<&'a mut dyn io::Write>;

#[derive(Clone)]
pub struct EngineContainer {
    pub(super) engine: Engine,
    pub(super) id: String,
    /// The places of its mounts and volumes.
    pub(super) mount_points: Vec<PathBuf>,
    /// Its step is over, but the engine has not been seen to stop it.
    pub(super) is_ending: bool,
}

/// A volume of ours, and its place in a container.
pub struct VolumeMount {
    pub volume: String,
    pub place: PathBuf,
}

/// A user namespace does not map the groups that own the GPUs, so adding their numbers opens
/// nothing. This has crun keep those of Podman's own user, as `--group-add keep-groups` does.
fn annotations(
    engine: &super::description::Description,
    spec: &Spec,
) -> Option<std::collections::HashMap<String, String>> {
    let is_needed = engine.is_podman && engine.is_rootless;
    let has_devices = !spec.nodes.is_empty() || !spec.container.devices.is_empty();
    (is_needed && has_devices).then(|| [("run.oci.keep_original_groups".into(), "1".into())].into())
}

fn host_config(spec: &Spec) -> HostConfig {
    let settings = &spec.container;
    let device = |host: &str, there: &str, mode: &str| DeviceMapping {
        path_on_host: Some(host.into()),
        path_in_container: Some(there.into()),
        cgroup_permissions: Some(mode.into()),
    };
    let nodes = spec.nodes.iter().map(|(host, there)| device(&host.to_string_lossy(), there, "rw"));
    let others =
        settings.devices.iter().map(|text| match text.split(':').collect::<Vec<_>>()[..] {
            [host, there, mode] => device(host, there, mode),
            [host, mode] if !mode.starts_with('/') => device(host, host, mode),
            [host, there] => device(host, there, "rwm"),
            _ => device(text, text, "rwm"),
        });
    let ulimits = settings.ulimits.iter().map(|(name, limit)| ResourcesUlimits {
        name: Some(name.clone()),
        soft: Some(limit.soft),
        hard: Some(limit.hard),
    });
    let binds = spec.binds.iter().map(|bind| Mount {
        typ: Some(MountType::BIND),
        source: Some(bind.source.display().to_string()),
        target: Some(bind.place.display().to_string()),
        read_only: Some(bind.access == Access::ReadOnly),
        ..Default::default()
    });
    let volumes = spec.volumes.iter().map(|mount| Mount {
        typ: Some(MountType::VOLUME),
        source: Some(mount.volume.clone()),
        target: Some(mount.place.display().to_string()),
        volume_options: Some(MountVolumeOptions { no_copy: Some(true), ..Default::default() }),
        ..Default::default()
    });
    let memory = settings.memory.map(|size| size.0 as i64);
    HostConfig {
        // An init reaps zombies, which would hold VRAM.
        init: Some(true),
        devices: Some(nodes.chain(others).collect()),
        group_add: Some(
            spec.groups.iter().map(u32::to_string).chain(settings.group_add.clone()).collect(),
        ),
        privileged: Some(settings.privileged),
        pids_limit: settings.pids_limit,
        network_mode: settings.network.clone(),
        shm_size: settings.shm.map(|size| size.0 as i64),
        binds: Some(settings.mounts.iter().map(ToString::to_string).collect()),
        mounts: Some(volumes.chain(binds).collect()),
        cap_add: Some(settings.cap_add.clone()),
        security_opt: Some(settings.security_opt.clone()),
        ulimits: Some(ulimits.collect()),
        memory,
        memory_swap: memory,
        ipc_mode: settings.ipc.clone(),
        // The engine's own copy of the log would have no cap, and would hold the secrets.
        log_config: Some(HostConfigLogConfig { typ: Some("none".into()), config: None }),
        ..Default::default()
    }
}

/// A container that is gone gives the same status as a path that is.
fn is_no_such_path(error: &Error) -> bool {
    let why = explain(error).to_lowercase();
    let lacks_container = why.starts_with("no such container") || why.contains("no container with");
    (is_missing(error) && !lacks_container) || why.contains("not a directory")
}

/// The engine refuses a container both for faults of its own and for the image's.
fn blame(doing: &str, error: Error) -> Fault {
    let why = explain(&error);
    if why.contains("unable to find user") || why.contains("executable file not found") {
        return Fault::workload(format!("the image cannot run the job: {why}"));
    }
    failed(doing)(error)
}

impl Engine {
    /// Runs `work` on a container of our own, which is then removed.
    pub async fn with_container<T>(
        &self,
        spec: &Spec,
        work: impl AsyncFnOnce(&EngineContainer) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let container = EngineContainer::create(self, spec).await?;
        let result = work(&container).await;
        // If this fails, the run's last sweep tries again.
        let _ = container.remove().await;
        result
    }
}

/// All but its labels. `spec` has no secret among its variables.
pub fn settings_of(engine: &Engine, spec: &Spec) -> ContainerCreateBody {
    ContainerCreateBody {
        image: Some(spec.image.clone()),
        entrypoint: Some(spec.command.iter().take(1).cloned().collect()),
        cmd: Some(spec.command.iter().skip(1).cloned().collect()),
        env: Some(env_values(&spec.env).collect()),
        user: spec.container.user.clone(),
        working_dir: Some(WORKSPACE.into()),
        host_config: Some(HostConfig {
            annotations: annotations(&engine.description, spec),
            ..host_config(spec)
        }),
        tty: Some(spec.stdin == Stdin::Terminal),
        open_stdin: Some(spec.stdin != Stdin::Closed),
        stdin_once: Some(spec.stdin != Stdin::Closed),
        ..Default::default()
    }
}

impl EngineContainer {
    pub async fn create(engine: &Engine, spec: &Spec) -> Result<Self, Fault> {
        let mut labels = labels::ours(spec.timeout);
        labels.extend(spec.state.iter().map(|it| (labels::STATE.into(), it.display().to_string())));
        let body = ContainerCreateBody { labels: Some(labels), ..settings_of(engine, spec) };
        let created =
            engine.ask("create a container", engine.api.create_container(None, body)).await?;
        let mut mount_points: Vec<_> = spec.container.mounts.iter().map(|it| it.place()).collect();
        mount_points.extend(spec.volumes.iter().map(|mount| mount.place.clone()));
        mount_points.extend(spec.binds.iter().map(|bind| bind.place.clone()));
        Ok(Self { engine: engine.clone(), id: created.id, mount_points, is_ending: false })
    }

    /// Unpacks in `folder` what `fill` adds to a tar, on a blocking thread.
    pub async fn upload_to(
        &self,
        folder: &str,
        owner: Option<Owner>,
        fill: impl FnOnce(&mut Upload) -> io::Result<()> + Send + 'static,
    ) -> Result<(), Fault> {
        const DOING: &str = "take the job's files";
        let (reader, writer) = tokio::io::duplex(CHUNK);
        let taken = Arc::new(Notify::new());
        let mut writer = io::BufWriter::with_capacity(CHUNK, SyncIoBridge::new(writer));
        let packing = blocking(move || {
            let mut archive = Archive::new(&mut writer as &mut dyn io::Write, owner);
            fill(&mut archive).and_then(|()| archive.finish())
        });
        let progress = taken.clone();
        let body =
            ReaderStream::with_capacity(reader, CHUNK).inspect(move |_| progress.notify_one());
        let options = UploadToContainerOptions {
            path: folder.into(),
            // Or Podman ignores the owners in the tar.
            // See https://github.com/podman-container-tools/podman/issues/27332.
            copy_uidgid: Some("false".into()),
            ..Default::default()
        };
        let sending = self.engine.api.upload_to_container(
            &self.id,
            Some(options),
            bollard::body_try_stream(body),
        );
        let silence = async {
            while tokio::time::timeout(self.engine.patience, taken.notified()).await.is_ok() {}
        };
        let sent = async {
            tokio::select! {
                sent = sending => sent.map_err(|error| blame(DOING, error)),
                () = silence => Err(silent(DOING, self.engine.patience)),
            }
        };
        let ((), packed) = tokio::try_join!(sent, packing)?;
        packed.map_err(|error| Fault::runner(format!("cannot send the source: {error}")))
    }

    /// Attaches first, so that no output is missed.
    pub async fn start(&self, stdin: bool) -> Result<AttachContainerResults, Fault> {
        const DOING: &str = "start the container";
        let engine = &self.engine;
        let api = &self.engine.api;
        let options = AttachContainerOptions {
            stream: true,
            stdout: true,
            stderr: true,
            stdin,
            ..Default::default()
        };
        let attached = engine.ask("attach", api.attach_container(&self.id, Some(options))).await?;
        engine
            .answer(DOING, api.start_container(&self.id, None))
            .await?
            .map_err(|error| blame(DOING, error))?;
        Ok(attached)
    }

    /// The caller must bound this wait.
    pub async fn wait(&self) -> Result<i64, Fault> {
        match self.engine.api.wait_container(&self.id, None).next().await {
            Some(Ok(ended)) => Ok(ended.status_code),
            Some(Err(Error::DockerContainerWaitError { code, .. })) => Ok(code),
            Some(Err(error)) => Err(failed("wait for the job")(error)),
            None => Err(Fault::runner("the engine's connection was cut while the job ran")),
        }
    }

    /// Signals every process in the container. The engine's own `kill` reaches only the first.
    pub async fn signal(&self, signal: StopSignal) -> Result<(), Fault> {
        let command = vec!["sh".into(), "-c".into(), format!("kill -{signal} -1")];
        let config = ExecConfig {
            cmd: Some(command),
            user: Some("0".into()),
            working_dir: Some("/".into()),
            ..Default::default()
        };
        let engine = &self.engine;
        let api = &self.engine.api;
        let exec = engine.ask("stop the job", api.create_exec(&self.id, config)).await?;
        let options = StartExecOptions { detach: true, ..Default::default() };
        engine.ask("stop the job", api.start_exec(&exec.id, Some(options))).await.map(drop)
    }

    pub async fn kill(&self) -> Result<(), Fault> {
        let options = KillContainerOptions { signal: "SIGKILL".into() };
        self.engine
            .ask("kill the job", self.engine.api.kill_container(&self.id, Some(options)))
            .await
    }

    /// Podman 5.8 unmounts a container a moment after it ends, and a read meanwhile gets an empty
    /// answer. Only its list of containers shows that moment.
    pub async fn wait_until_readable(&self) -> Result<(), Fault> {
        if self.is_ending {
            self.engine.answer("end the container", self.wait()).await??;
        }
        if self.engine.description.is_podman {
            let filters = Some(HashMap::from([("id".to_owned(), vec![self.id.clone()])]));
            let options = ListContainersOptions { all: true, filters, ..Default::default() };
            let list = once_settled(|| self.engine.api.list_containers(Some(options.clone())));
            self.engine.ask("clean up after the job", list).await?;
        }
        Ok(())
    }

    /// Tells a kill for memory, or from outside, from a status of the job's own.
    pub async fn ending(&self, code: i64) -> Result<Ending, Fault> {
        if code == 0 {
            return Ok(Ending::Code(0));
        }
        let Some(state) = self.engine.state_of(&self.id).await? else {
            return Err(Fault::runner(format!(
                "the container was removed from outside; {OUTSIDER}"
            )));
        };

        let events = self.events().await;
        if events.iter().any(|action| action == "kill") {
            return Err(Fault::runner(format!(
                "the container was killed from outside (exit {code}); {OUTSIDER}"
            )));
        }
        let starved = state.oom_killed == Some(true) || events.iter().any(|action| action == "oom");
        Ok(if starved { Ending::OutOfMemory } else { Ending::Code(code) })
    }

    /// The engine's events for a container that has ended. Only they tell `docker kill` from a job that was
    /// killed from within.
    async fn events(&self) -> Vec<String> {
        let filters = Some(HashMap::from([("container".to_owned(), vec![self.id.clone()])]));
        // With no end time, since the engine's clock need not be ours.
        let options = EventsOptions { since: Some("1".into()), until: None, filters };
        let mut events = std::pin::pin!(self.engine.api.events(Some(options)));
        let mut actions = Vec::new();
        let mut patience = Duration::from_secs(2);
        while let Ok(Some(Ok(event))) = tokio::time::timeout(patience, events.next()).await {
            if event.action.as_deref() == Some("die") {
                patience = Duration::from_millis(50);
            }
            if let Some(action) = event.action {
                actions.push(action);
            }
        }
        actions
    }

    /// A file or a folder as a tar, to be read on a blocking thread. If there is no such path, the
    /// first read fails with `NotFound`.
    pub fn download(&self, path: &str) -> Box<dyn Read + Send> {
        let options = DownloadFromContainerOptions { path: path.into() };
        let chunks = self.engine.api.download_from_container(&self.id, Some(options));
        let patience = self.engine.patience;
        let bounded = stream::unfold(chunks.boxed(), move |mut chunks| async move {
            let chunk = match tokio::time::timeout(patience, chunks.next()).await {
                Ok(chunk) => chunk?.map_err(|error| {
                    if is_no_such_path(&error) {
                        io::ErrorKind::NotFound.into()
                    } else {
                        io::Error::other(explain(&error))
                    }
                }),
                Err(_) => Err(io::Error::other(silent("send them", patience).message)),
            };
            Some((chunk, chunks))
        });
        Box::new(SyncIoBridge::new(StreamReader::new(bounded.boxed())))
    }

    pub async fn has(&self, path: &Path) -> Result<bool, Fault> {
        let options = ContainerArchiveInfoOptions { path: path.display().to_string() };
        let request = self.engine.api.get_container_archive_info(&self.id, Some(options));
        Ok(self.engine.look_up("look at a file", request).await?.is_some())
    }

    pub async fn remove(&self) -> Result<(), Fault> {
        // An engine can take seconds to kill a container that has just ended by itself.
        if self.is_ending {
            let _ = tokio::time::timeout(self.engine.removal_patience, self.wait()).await;
        }
        self.engine.remove(Kind::Container, &self.id).await
    }
}

#[cfg(test)]
mod tests {
    use super::super::description::Description;
    use super::*;

    #[test]
    fn only_a_job_with_a_device_keeps_the_groups_of_rootless_podmans_user() {
        let with_gpu =
            Spec { nodes: vec![("/dev/kfd".into(), "/dev/kfd".into())], ..Spec::default() };
        let mut engine = Description::default();
        engine.is_rootless = true;
        assert_eq!(annotations(&engine, &with_gpu), None);
        engine.is_podman = true;
        assert_eq!(annotations(&engine, &with_gpu).unwrap()["run.oci.keep_original_groups"], "1");
        assert_eq!(annotations(&engine, &Spec::default()), None);
    }
}
