//! A thin facade over bollard, in which every wait is bounded.

use std::time::Duration;

use bollard::Docker;
use bollard::errors::Error;

use crate::outcome::Fault;
use crate::suite::Time;

const SOCKET: &str = "/var/run/docker.sock";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// How long the engine may stay silent, unless this variable says otherwise.
const PATIENCE: (&str, Duration) = ("PROBEGATE_ENGINE_TIMEOUT", Duration::from_secs(60));
/// bollard's own limit on an answer, which ours come before.
const NO_LIMIT: Duration = Duration::from_secs(365 * 86_400);

#[derive(Clone)]
pub struct Engine {
    pub(super) api: Docker,
    pub(super) patience: Duration,
}

pub(super) fn explain(error: &Error) -> String {
    match error {
        Error::DockerResponseServerError { message, .. } => message.trim().to_owned(),
        Error::DockerStreamError { error } => error.trim().to_owned(),
        other => {
            let causes = std::iter::successors(Some(other as &dyn std::error::Error), |error| {
                error.source()
            });
            causes.last().map(ToString::to_string).unwrap_or_default()
        }
    }
}

pub(super) fn failed(doing: &str) -> impl Fn(Error) -> Fault {
    move |error| Fault::runner(format!("the engine failed to {doing}: {}", explain(&error)))
}

pub(super) fn silent(doing: &str, time: Duration) -> Fault {
    Fault::runner(format!(
        "the engine was silent for {} when asked to {doing}; restart it, or raise {}",
        Time(time),
        PATIENCE.0
    ))
}

pub(super) fn is_missing(error: &Error) -> bool {
    matches!(error, Error::DockerResponseServerError { status_code: 404, .. })
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

impl Engine {
    /// Nothing names an engine, as on a machine for `host` targets alone.
    pub fn is_absent() -> bool {
        variable("DOCKER_HOST").is_none() && !std::path::Path::new(SOCKET).exists()
    }

    /// Whether its folders are this machine's.
    pub fn is_local() -> bool {
        variable("DOCKER_HOST").is_none_or(|host| host.starts_with("unix:"))
    }

    /// Connects to `DOCKER_HOST`, or else to the usual socket.
    pub async fn connect() -> Result<Self, Fault> {
        let patience = variable(PATIENCE.0).map(|time| time.parse::<Time>()).transpose();
        let patience = patience.map_err(|why| Fault::runner(format!("{}: {why}", PATIENCE.0)))?;
        let host = variable("DOCKER_HOST");
        let connect = async {
            let api = if host.is_some() {
                Docker::connect_with_defaults()
            } else {
                Docker::connect_with_local_defaults()
            };
            api?.with_timeout(NO_LIMIT).negotiate_version().await
        };
        let why = match tokio::time::timeout(CONNECT_TIMEOUT, connect).await {
            Ok(Ok(api)) => {
                return Ok(Self { api, patience: patience.map_or(PATIENCE.1, |time| time.0) });
            }
            Ok(Err(error)) => explain(&error),
            Err(_) => "it does not answer".into(),
        };
        Err(Fault::runner(format!(
            "no Docker engine at {} ({why}); start one, set DOCKER_HOST, or use a `host` target",
            host.as_deref().unwrap_or(SOCKET)
        )))
    }

    /// Waits for the engine's answer, good or bad. `doing` completes "asked to".
    pub(super) async fn answer<T>(
        &self,
        doing: &str,
        request: impl Future<Output = T>,
    ) -> Result<T, Fault> {
        tracing::debug!("asking the engine to {doing}");
        tokio::time::timeout(self.patience, request).await.map_err(|_| silent(doing, self.patience))
    }

    /// As [`Self::answer`], where any refusal is the runner's fault.
    pub(super) async fn ask<T>(
        &self,
        doing: &str,
        request: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Fault> {
        self.answer(doing, request).await?.map_err(failed(doing))
    }

    /// As [`Self::ask`], with `None` for a thing that is not there.
    pub(super) async fn look_up<T>(
        &self,
        doing: &str,
        request: impl Future<Output = Result<T, Error>>,
    ) -> Result<Option<T>, Fault> {
        match self.answer(doing, request).await? {
            Err(error) if is_missing(&error) => Ok(None),
            answer => answer.map(Some).map_err(failed(doing)),
        }
    }

    /// Its version, and the folder in which it keeps images.
    pub async fn describe(&self) -> Result<(String, Option<String>), Fault> {
        let info = self.ask("describe itself", self.api.info()).await?;
        let version = format!(
            "version {}, API {}",
            info.server_version.unwrap_or_default(),
            self.api.client_version()
        );
        Ok((version, info.docker_root_dir))
    }

    pub async fn is_running(&self, container: &str) -> Result<bool, Fault> {
        let found =
            self.look_up("find a container", self.api.inspect_container(container, None)).await?;
        Ok(found.and_then(|found| found.state?.running).unwrap_or(false))
    }
}
