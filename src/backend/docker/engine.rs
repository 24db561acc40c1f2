//! Connects to the engine through bollard, the Docker client, and puts a time limit on every
//! request. The other files of this back end send their requests through [`Engine`].

use std::sync::Arc;
use std::time::Duration;

use bollard::Docker;
use bollard::errors::Error;
use bollard::models::ContainerState;

use super::client::{self, Endpoint, SOCKET, variable};
use super::description::Description;
use crate::outcome::Fault;
use crate::suite::Time;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// How long the engine may stay silent, unless [`PATIENCE_VARIABLE`] says otherwise.
const PATIENCE: Duration = Duration::from_secs(60);
const PATIENCE_VARIABLE: &str = "PROBEGATE_ENGINE_TIMEOUT";
const SILENT: &str = "the engine was silent";
const REMOVAL_PATIENCE: Duration = Duration::from_secs(15);
/// bollard's own limit on an answer, which ours come before.
const NO_LIMIT: Duration = Duration::from_secs(365 * 86_400);

#[derive(Clone)]
pub struct Engine {
    pub(super) api: Docker,
    pub(super) patience: Duration,
    /// The engine goes on with a removal that we stop waiting for, so by default we wait less.
    pub(super) removal_patience: Duration,
    pub description: Arc<Description>,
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
        "{SILENT} for {} when asked to {doing}; restart it, or raise {}",
        Time(time),
        PATIENCE_VARIABLE
    ))
}

/// Whether the engine gave no answer, as against refusing.
pub(super) fn is_silence(fault: &Fault) -> bool {
    fault.message.starts_with(SILENT)
}

pub(super) fn is_missing(error: &Error) -> bool {
    matches!(error, Error::DockerResponseServerError { status_code: 404, .. })
}

fn open(endpoint: &Endpoint) -> Result<Docker, Error> {
    match (&endpoint.host, &endpoint.certificates) {
        (Some(host), Some(folder)) => {
            let [key, certificate, authority] =
                ["key.pem", "cert.pem", "ca.pem"].map(|name| folder.join(name));
            Docker::connect_with_ssl(
                host,
                &key,
                &certificate,
                &authority,
                NO_LIMIT.as_secs(),
                bollard::API_DEFAULT_VERSION,
            )
        }
        (Some(host), None) => Docker::connect_with_host(host),
        (None, _) => Docker::connect_with_local_defaults(),
    }
}

impl Engine {
    /// Nothing names an engine, as on a machine for `host` targets alone.
    pub fn is_absent() -> bool {
        client::endpoint().is_ok_and(|it| it.host.is_none())
            && !std::path::Path::new(SOCKET).exists()
    }

    /// Whether its folders are this machine's.
    pub fn is_local() -> bool {
        client::endpoint().is_ok_and(|it| it.host.is_none_or(|host| host.starts_with("unix:")))
    }

    /// Why no container could work in a folder of ours, if that is known without trying.
    pub fn why_no_binds(&self) -> Option<&'static str> {
        if Self::is_local() {
            self.description.why_no_binds
        } else {
            Some("the engine is on another machine")
        }
    }

    /// Connects to the engine that the `docker` command would use.
    pub async fn connect() -> Result<Self, Fault> {
        let patience = variable(PATIENCE_VARIABLE).map(|time| time.parse::<Time>()).transpose();
        let patience =
            patience.map_err(|why| Fault::runner(format!("{PATIENCE_VARIABLE}: {why}")))?;
        let endpoint = client::endpoint().map_err(Fault::runner)?;
        let connect = async {
            let api = open(&endpoint)?.with_timeout(NO_LIMIT);
            let (api, info, version) =
                tokio::try_join!(api.clone().negotiate_version(), api.info(), api.version())?;
            Ok(Self {
                description: Description::of(info, version, api.client_version()).into(),
                patience: patience.map_or(PATIENCE, |time| time.0),
                removal_patience: patience.map_or(REMOVAL_PATIENCE, |time| time.0),
                api,
            })
        };
        let why = match tokio::time::timeout(CONNECT_TIMEOUT, connect).await {
            Ok(Ok(engine)) => return Ok(engine),
            Ok(Err(error)) => explain(&error),
            Err(_) => "it does not answer".into(),
        };
        Err(Fault::runner(format!(
            "no Docker engine at {} ({why}); start one, set DOCKER_HOST, or use a `host` target",
            endpoint.host.as_deref().unwrap_or(SOCKET)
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

    /// `None` if the container is not there.
    pub(super) async fn state_of(&self, container: &str) -> Result<Option<ContainerState>, Fault> {
        let request = once_settled(|| self.api.inspect_container(container, None));
        let found = self.look_up("find a container", request).await?;
        Ok(found.map(|found| found.state.unwrap_or_default()))
    }

    pub async fn is_running(&self, container: &str) -> Result<bool, Fault> {
        let state = self.state_of(container).await?;
        Ok(state.is_some_and(|state| state.running == Some(true)))
    }
}

/// Podman calls a container `stopped` for a moment after its process ends. Docker's API has no such
/// state, so an answer that mentions it cannot be read, and the request is made again.
/// See <https://github.com/podman-container-tools/podman/issues/28359>.
pub(super) async fn once_settled<T, F>(request: impl Fn() -> F) -> Result<T, Error>
where
    F: Future<Output = Result<T, Error>>,
{
    loop {
        match request().await {
            Err(Error::JsonDataError { message, .. }) if message.contains("variant `stopped`") => {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
            answer => return answer,
        }
    }
}
