//! Describes the engine from its own answers: whether it is Docker or Podman, whether it is
//! rootless, and where it keeps images. The rest of this back end adapts to that.

use std::fmt;
use std::path::PathBuf;

use bollard::models::{SystemInfo, SystemVersion};

#[derive(Default)]
pub struct Description {
    /// Tells it from another engine.
    pub id: String,
    version: String,
    api: String,
    pub is_podman: bool,
    pub is_rootless: bool,
    pub why_no_binds: Option<&'static str>,
    /// That store deletes an image as soon as its last name moves to another.
    pub uses_containerd_store: bool,
    /// A commit takes the container's layer as it is. Otherwise it compares sizes and times.
    pub has_native_diff: bool,
    /// Where it keeps images, on its own machine.
    pub images: Option<PathBuf>,
}

impl Description {
    pub fn of(info: SystemInfo, version: SystemVersion, api: impl ToString) -> Self {
        let mut driver_status = info.driver_status.iter().flatten().flatten();
        let uses_containerd_store =
            driver_status.any(|word| word.starts_with("io.containerd.snapshotter"));
        // A containerd that the engine starts for itself keeps its files in the engine's folder.
        let socket = info.containerd.and_then(|containerd| containerd.address).unwrap_or_default();
        let is_systems = socket.ends_with("/run/containerd/containerd.sock");
        let images = if uses_containerd_store && is_systems {
            Some("/var/lib/containerd".into())
        } else {
            info.docker_root_dir
        };
        let has_option = |name: &str| info.security_options.iter().flatten().any(|it| it == name);
        let why_no_binds = if has_option("name=userns") {
            Some("the engine maps its containers' users to others")
        } else if has_option("name=selinux") {
            Some("SELinux keeps the engine's containers from your files")
        } else {
            None
        };
        Self {
            // Podman 5.8 makes up another id each time that it is asked.
            id: format!("{:?} {images:?}", super::client::endpoint().unwrap_or_default().host),
            why_no_binds,
            has_native_diff: info
                .driver_status
                .iter()
                .flatten()
                .any(|it| it == &["Native Overlay Diff", "true"]),
            version: info.server_version.unwrap_or_default(),
            api: api.to_string(),
            is_podman: version.components.iter().flatten().any(|part| part.name.contains("Podman")),
            is_rootless: has_option("name=rootless"),
            uses_containerd_store,
            images: images.map(PathBuf::from),
        }
    }

    /// No folder can be renamed in a rootless engine's overlay.
    pub fn has_overlays(&self) -> bool {
        !self.is_rootless && !self.is_podman
    }
}

impl fmt::Display for Description {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = if self.is_podman { "Podman" } else { "Docker" };
        write!(f, "{name} {}, API {}", self.version, self.api)?;
        if self.is_rootless {
            f.write_str(", rootless")?;
        }
        if self.uses_containerd_store {
            f.write_str(", with containerd's image store")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn images_are_in_containerds_folder_only_if_the_systems_own_keeps_them() {
        let describe = |driver: &str, socket: &str, option: &str| {
            let info = SystemInfo {
                docker_root_dir: Some("/var/lib/docker".into()),
                driver_status: Some(vec![vec!["driver-type".into(), driver.into()]]),
                containerd: Some(bollard::models::ContainerdInfo {
                    address: Some(socket.into()),
                    namespaces: None,
                }),
                security_options: Some(vec![option.into()]),
                ..Default::default()
            };
            let found = Description::of(info, SystemVersion::default(), "1.52");
            (found.images.unwrap().display().to_string(), found.is_rootless)
        };
        let store = "io.containerd.snapshotter.v1";
        let system = "/run/containerd/containerd.sock";
        assert_eq!(describe(store, system, "name=seccomp"), ("/var/lib/containerd".into(), false));
        assert_eq!(describe("overlay2", system, "name=seccomp"), ("/var/lib/docker".into(), false));
        let own = "/run/user/1000/docker/containerd/containerd.sock";
        assert_eq!(describe(store, own, "name=rootless"), ("/var/lib/docker".into(), true));
    }
}
