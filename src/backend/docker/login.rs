//! Reads the credentials that `docker login` stored, for the registries that a pull or a build
//! needs.

use std::collections::{BTreeSet, HashMap};

use bollard::auth::DockerCredentials;
use docker_credential::DockerCredential;

use crate::suite::Map;

const DOCKER_HUB: &str = "https://index.docker.io/v1/";

const DOCKER_HUB_TO_BUILDKIT: &str = "registry-1.docker.io";

/// An image's first part is its registry if it looks like a host.
fn registry(image: &str) -> &str {
    let host = image.split_once('/').map(|parts| parts.0);
    let is_host = |host: &&str| host.contains(['.', ':']) || *host == "localhost";
    host.filter(is_host).filter(|host| *host != "docker.io").unwrap_or(DOCKER_HUB)
}

fn stored(registry: &str) -> Option<DockerCredentials> {
    let base = DockerCredentials { serveraddress: Some(registry.into()), ..Default::default() };
    Some(match docker_credential::get_credential(registry).ok()? {
        DockerCredential::IdentityToken(token) => {
            DockerCredentials { identitytoken: Some(token), ..base }
        }
        DockerCredential::UsernamePassword(user, word) => {
            DockerCredentials { username: Some(user), password: Some(word), ..base }
        }
    })
}

pub fn for_image(image: &str) -> Option<DockerCredentials> {
    stored(registry(image))
}

/// For every registry that a build might name. The engine offers each login to its own alone.
pub fn for_build(dockerfile: &str, args: &Map<String>) -> HashMap<String, DockerCredentials> {
    let names_images = |line: &&str| {
        let line = line.trim_start().to_lowercase();
        line.starts_with("from") || line.starts_with("arg") || line.contains("--from=")
    };
    let words = dockerfile.lines().filter(names_images).flat_map(str::split_whitespace);
    let values = words.filter_map(|word| word.rsplit('=').next());
    // An argument may be a registry alone, as in `FROM $REGISTRY/rocm`.
    let images: Vec<_> = values
        .chain(args.values().map(String::as_str))
        .map(|value| format!("{}/", value.trim_matches(['"', '\''])))
        .collect();
    let registries: BTreeSet<_> = images.iter().map(|image| registry(image)).collect();
    let mut logins: HashMap<_, _> =
        registries.into_iter().filter_map(|name| Some((name.to_owned(), stored(name)?))).collect();
    if let Some(login) = logins.get(DOCKER_HUB).cloned() {
        logins.insert(DOCKER_HUB_TO_BUILDKIT.into(), login);
    }
    logins
}
