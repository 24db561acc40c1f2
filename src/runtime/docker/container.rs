//! One container: made, filled, run, emptied and removed.

use std::collections::HashMap;
use std::io::{self, Read};
use std::time::Duration;

use bollard::container::{AttachContainerResults, LogOutput};
use bollard::errors::Error;
use bollard::models::{
    ContainerCreateBody, DeviceMapping, HostConfig, HostConfigLogConfig, ResourcesUlimits,
};
use bollard::query_parameters::{
    AttachContainerOptions, DownloadFromContainerOptions, EventsOptions, KillContainerOptions,
    UploadToContainerOptions,
};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio_util::io::{ReaderStream, StreamReader, SyncIoBridge};

use super::{EXPIRY_LABEL, Engine, OWNER_LABEL, explain, failed, now};
use crate::evidence::Ending;
use crate::host::Owner;
use crate::outcome::Fault;
use crate::runtime::logs::Log;
use crate::runtime::secrets::Secrets;
use crate::runtime::source::Payload;
use crate::runtime::spec::{Spec, WORKSPACE};
use crate::runtime::{Deadline, GRACE};

/// Beyond a job's own time: the longest that it could wait for its turn.
const SLACK: Duration = Duration::from_secs(24 * 3600);
/// How long after its output closes a container may take to be reported as stopped.
const STOPPING: Duration = Duration::from_secs(30);

pub struct Container {
    pub(super) engine: Engine,
    pub(super) id: String,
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
    let memory = settings.memory.map(|size| size.0 as i64);
    HostConfig {
        // An init reaps zombies, which would hold VRAM, and passes TERM on.
        init: Some(true),
        devices: Some(nodes.chain(others).collect()),
        group_add: Some(spec.groups.iter().map(u32::to_string).collect()),
        network_mode: settings.network.clone(),
        shm_size: settings.shm.map(|size| size.0 as i64),
        binds: Some(settings.mounts.clone()),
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

/// The engine refuses to start a container both for faults of its own and for the image's.
fn blame(error: Error) -> Fault {
    let why = explain(&error);
    if why.contains("unable to find user") || why.contains("executable file not found") {
        return Fault::workload(format!("the image cannot run the job: {why}"));
    }
    failed("start the container")(error)
}

impl Container {
    pub async fn create(
        engine: &Engine,
        spec: &Spec,
        secrets: &Secrets,
        timeout: Duration,
        tty: bool,
    ) -> Result<Self, Fault> {
        let labels = [
            (OWNER_LABEL, Owner::current().to_string()),
            (EXPIRY_LABEL, (now() + (timeout + SLACK).as_secs()).to_string()),
        ];
        let body = ContainerCreateBody {
            image: Some(spec.image.clone()),
            entrypoint: Some(vec!["sh".into()]),
            cmd: Some(spec.arguments.clone()),
            env: Some(
                spec.env
                    .iter()
                    .map(|(name, value)| format!("{name}={}", secrets.reveal(value)))
                    .collect(),
            ),
            user: spec.container.user.clone(),
            working_dir: Some(WORKSPACE.into()),
            labels: Some(labels.into_iter().map(|(name, value)| (name.into(), value)).collect()),
            host_config: Some(host_config(spec)),
            tty: Some(tty),
            open_stdin: Some(tty),
            stdin_once: Some(tty),
            ..Default::default()
        };
        let created =
            engine.0.create_container(None, body).await.map_err(failed("create a container"))?;
        Ok(Self { engine: engine.clone(), id: created.id })
    }

    pub async fn upload(&self, payload: Payload) -> Result<(), Fault> {
        let file = payload.source.map(std::fs::File::open).transpose().map_err(Fault::runner)?;
        let source = stream::iter(file).flat_map(|file| {
            ReaderStream::with_capacity(tokio::fs::File::from_std(file), 256 << 10)
        });
        let body = bollard::body_try_stream(source.chain(stream::iter([Ok(payload.rest.into())])));
        let options = UploadToContainerOptions { path: "/".into(), ..Default::default() };
        self.engine
            .0
            .upload_to_container(&self.id, Some(options), body)
            .await
            .map_err(failed("copy the source in"))
    }

    /// Attaches first, so that no output is missed.
    pub(super) async fn start(&self, stdin: bool) -> Result<AttachContainerResults, Fault> {
        let options = AttachContainerOptions {
            stream: true,
            stdout: true,
            stderr: true,
            stdin,
            ..Default::default()
        };
        let attached = self
            .engine
            .0
            .attach_container(&self.id, Some(options))
            .await
            .map_err(failed("attach"))?;
        self.engine.0.start_container(&self.id, None).await.map_err(blame)?;
        Ok(attached)
    }

    pub(super) async fn wait(&self) -> Result<i64, Fault> {
        match self.engine.0.wait_container(&self.id, None).next().await {
            Some(Ok(ended)) => Ok(ended.status_code),
            Some(Err(Error::DockerContainerWaitError { code, .. })) => Ok(code),
            Some(Err(error)) => Err(failed("wait for the job")(error)),
            None => Err(Fault::runner("the engine's connection was cut while the job ran")),
        }
    }

    async fn signal(&self, signal: &str) {
        // It fails if the container has just ended, which is as good.
        let _ = self
            .engine
            .0
            .kill_container(&self.id, Some(KillContainerOptions { signal: signal.into() }))
            .await;
    }

    pub async fn run(
        &self,
        [stdout, stderr]: &mut [Log; 2],
        deadline: Deadline<'_>,
    ) -> Result<Ending, Fault> {
        let mut attached = self.start(false).await?;
        let pump = async {
            while let Some(chunk) = attached.output.next().await {
                match chunk.map_err(failed("pass on the job's output"))? {
                    LogOutput::StdErr { message } => stderr.write(&message)?,
                    other => stdout.write(&other.into_bytes())?,
                }
            }
            Ok::<_, Fault>(())
        };
        let mut ended = std::pin::pin!(async {
            let (mut pump, mut wait) = (std::pin::pin!(pump), std::pin::pin!(self.wait()));
            tokio::select! {
                code = &mut wait => code.map(|code| async move { pump.await.map(|()| code) })?.await,
                pumped = &mut pump => tokio::time::timeout(STOPPING, pumped.map(|()| wait)?).await
                    .map_err(|_| Fault::runner("the engine's connection was cut while the job ran"))?,
            }
        });
        tokio::select! {
            code = &mut ended => self.ending(code?).await,
            stopped = deadline.passed() => {
                for signal in ["SIGTERM", "SIGKILL"] {
                    let stop = async { tokio::join!(self.signal(signal), &mut ended) };
                    if tokio::time::timeout(GRACE, stop).await.is_ok() {
                        break;
                    }
                }
                stopped
            }
        }
    }

    async fn ending(&self, code: i64) -> Result<Ending, Fault> {
        if code == 0 {
            return Ok(Ending::Code(0));
        }
        let inspected = self.engine.0.inspect_container(&self.id, None).await;
        let state = inspected
            .map_err(failed("find the container, so it was removed from outside"))?
            .state
            .unwrap_or_default();
        let events = self.events().await;
        if events.iter().any(|action| action == "kill") {
            return Err(Fault::runner(format!(
                "the container was killed from outside (exit {code}); look for a cleanup job on this runner"
            )));
        }
        let starved = state.oom_killed == Some(true) || events.iter().any(|action| action == "oom");
        Ok(if starved { Ending::OutOfMemory } else { Ending::Code(code) })
    }

    /// What befell a container that has ended. Only this tells `docker kill` from a job that was
    /// killed from within.
    async fn events(&self) -> Vec<String> {
        let filters = Some(HashMap::from([("container".to_owned(), vec![self.id.clone()])]));
        // With no end time, since the engine's clock need not be ours.
        let options = EventsOptions { since: Some("1".into()), until: None, filters };
        let mut events = std::pin::pin!(self.engine.0.events(Some(options)));
        let (mut actions, mut patience) = (Vec::new(), Duration::from_secs(2));
        while let Ok(Some(Ok(event))) = tokio::time::timeout(patience, events.next()).await {
            if event.action.as_deref() == Some("die") {
                patience = Duration::from_millis(50);
            }
            actions.extend(event.action);
        }
        actions
    }

    /// A folder as a tar, to be read on a blocking thread.
    pub fn download(&self, folder: &str) -> Box<dyn Read + Send> {
        let options = DownloadFromContainerOptions { path: format!("/{folder}") };
        let chunks = self.engine.0.download_from_container(&self.id, Some(options));
        Box::new(SyncIoBridge::new(StreamReader::new(
            chunks.map_err(|error| io::Error::other(explain(&error))).boxed(),
        )))
    }

    pub async fn remove(self) -> Result<(), Fault> {
        self.engine.remove(&self.id).await
    }
}
