//! A thin facade over bollard; nothing outside this folder knows it.

mod container;
mod context;
mod image;
mod login;
mod shell;

use std::collections::HashMap;
use std::time::Duration;

use bollard::Docker;
use bollard::errors::Error;
use bollard::query_parameters::{ListContainersOptions, RemoveContainerOptions};
pub use container::Container;
pub use image::tag;

use crate::host::Owner;
use crate::outcome::Fault;

const SOCKET: &str = "/var/run/docker.sock";
const OWNER_LABEL: &str = "probegate.owner";
/// Seconds since 1970 after which no live run can still need the container.
const EXPIRY_LABEL: &str = "probegate.expires";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// For the answer to one request; a first container from a 70 GB image can take minutes.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(1200);

#[derive(Clone)]
pub struct Engine(Docker);

/// A container that some run made.
pub struct Labelled {
    pub id: String,
    pub owner: Owner,
    pub expired: bool,
}

fn explain(error: &Error) -> String {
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

fn failed(doing: &str) -> impl Fn(Error) -> Fault {
    move |error| Fault::runner(format!("the engine failed to {doing}: {}", explain(&error)))
}

fn is_missing(error: &Error) -> bool {
    matches!(error, Error::DockerResponseServerError { status_code: 404, .. })
}

fn now() -> u64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs())
}

fn docker_host() -> Option<String> {
    std::env::var("DOCKER_HOST").ok().filter(|host| !host.is_empty())
}

impl Engine {
    /// Nothing names an engine, as on a machine for `host` targets alone.
    pub fn is_absent() -> bool {
        docker_host().is_none() && !std::path::Path::new(SOCKET).exists()
    }

    /// Whether its folders are this machine's.
    pub fn is_local() -> bool {
        docker_host().is_none_or(|host| host.starts_with("unix:"))
    }

    /// Connects to `DOCKER_HOST`, or else to the usual socket.
    pub async fn connect() -> Result<Self, Fault> {
        let host = docker_host();
        let connect = async {
            let docker = if host.is_some() {
                Docker::connect_with_defaults()
            } else {
                Docker::connect_with_local_defaults()
            };
            docker?.with_timeout(REQUEST_TIMEOUT).negotiate_version().await
        };
        let why = match tokio::time::timeout(CONNECT_TIMEOUT, connect).await {
            Ok(Ok(docker)) => return Ok(Self(docker)),
            Ok(Err(error)) => explain(&error),
            Err(_) => "it does not answer".into(),
        };
        Err(Fault::runner(format!(
            "no Docker engine at {} ({why}); start one, set DOCKER_HOST, or use a `host` target",
            host.as_deref().unwrap_or(SOCKET)
        )))
    }

    /// Its version, and the folder in which it keeps images.
    pub async fn describe(&self) -> Result<(String, Option<String>), Fault> {
        let info = self.0.info().await.map_err(failed("describe itself"))?;
        let version = format!(
            "version {}, API {}",
            info.server_version.unwrap_or_default(),
            self.0.client_version()
        );
        Ok((version, info.docker_root_dir))
    }

    pub async fn labelled(&self) -> Result<Vec<Labelled>, Fault> {
        let filters = Some(HashMap::from([("label".to_owned(), vec![OWNER_LABEL.to_owned()])]));
        let options = ListContainersOptions { all: true, filters, ..Default::default() };
        let all = self.0.list_containers(Some(options)).await.map_err(failed("list containers"))?;
        let ours = all.into_iter().filter_map(|container| {
            let labels = container.labels?;
            let expiry = labels.get(EXPIRY_LABEL).and_then(|time| time.parse::<u64>().ok());
            let owner = Owner::parse(labels.get(OWNER_LABEL)?)?;
            Some(Labelled {
                id: container.id?,
                owner,
                expired: expiry.is_some_and(|time| time < now()),
            })
        });
        Ok(ours.collect())
    }

    pub async fn remove(&self, id: &str) -> Result<(), Fault> {
        let options = RemoveContainerOptions { force: true, v: true, link: false };
        match self.0.remove_container(id, Some(options)).await {
            // Someone else is removing it.
            Err(Error::DockerResponseServerError { status_code: 409, .. }) => Ok(()),
            Err(error) if !is_missing(&error) => Err(failed("remove a container")(error)),
            _ => Ok(()),
        }
    }
}
