//! Reads the settings of the `docker` command that probegate follows too: which engine to use, and
//! which proxies. They come from the environment and from `~/.docker`.

use std::path::PathBuf;

use serde_json::Value;

use crate::suite::Map;
use crate::text;

pub const SOCKET: &str = "/var/run/docker.sock";

/// Where the engine is.
#[derive(Default)]
pub struct Endpoint {
    /// `None` for the usual socket.
    pub host: Option<String>,
    /// A context's folder of certificates.
    pub certificates: Option<PathBuf>,
}

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn folder() -> PathBuf {
    let usual = || std::env::home_dir().unwrap_or_default().join(".docker");
    variable("DOCKER_CONFIG").map_or_else(usual, PathBuf::from)
}

/// Like the `docker` command, we go on without a file that cannot be read.
fn read(path: PathBuf) -> Value {
    std::fs::read(path)
        .ok()
        .and_then(|bytes| serde_json::from_slice(&bytes).ok())
        .unwrap_or_default()
}

/// `DOCKER_HOST`, or else the context that `DOCKER_CONTEXT` or `docker context use` chose.
pub fn endpoint() -> Result<Endpoint, String> {
    if let Some(host) = variable("DOCKER_HOST") {
        return Ok(Endpoint { host: Some(host), certificates: None });
    }
    let current =
        || read(folder().join("config.json"))["currentContext"].as_str().map(str::to_owned);
    let name = variable("DOCKER_CONTEXT").or_else(current);
    let Some(name) = name.filter(|name| !name.is_empty() && name != "default") else {
        return Ok(Endpoint::default());
    };
    let within = |kind: &str| folder().join("contexts").join(kind).join(text::sha256(&name));
    match read(within("meta").join("meta.json"))["Endpoints"]["docker"]["Host"].as_str() {
        Some(host) => {
            let certificates = Some(within("tls").join("docker")).filter(|folder| folder.is_dir());
            Ok(Endpoint { host: Some(host.into()), certificates })
        }
        None => Err(format!("there is no Docker context `{name}`; see `docker context ls`")),
    }
}

/// The variables for the `proxies` of `config.json`, each in both letter cases.
pub fn proxies() -> Map<String> {
    let host = endpoint().unwrap_or_default().host.unwrap_or(format!("unix://{SOCKET}"));
    let all = &read(folder().join("config.json"))["proxies"];
    let own = all.get(host).unwrap_or(&all["default"]);
    let mut variables = Map::new();
    for kind in ["http", "https", "ftp", "no", "all"] {
        if let Some(value) = own[format!("{kind}Proxy")].as_str().filter(|value| !value.is_empty())
        {
            let name = format!("{kind}_proxy");
            variables.insert(name.to_uppercase(), value.into());
            variables.insert(name, value.into());
        }
    }
    variables
}
