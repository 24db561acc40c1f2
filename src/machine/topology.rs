//! Reads this machine's GPUs, driver and firmware from the kernel's files under `/sys` and `/dev`.
//! `assign` then decides which of the GPUs are ours.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Gpu {
    /// Its place among the GPUs that the run could see.
    // That is how masks count.
    pub index: usize,
    /// Its architecture.
    pub arch: String,
    /// Its render node, such as `renderD128`.
    pub render: String,
    /// Its UUID, which the partitions of one card share.
    pub uuid: Option<String>,
    /// How much of its memory was in use.
    pub vram_used_percent: Option<u64>,
}

impl Gpu {
    /// GPUs of these architectures, with the nodes that a plain runner gives them.
    pub fn numbered(archs: &[&str]) -> Vec<Self> {
        let gpu = |(index, arch): (usize, &&str)| Self {
            index,
            arch: (*arch).into(),
            render: format!("renderD{}", 128 + index),
            uuid: None,
            vram_used_percent: None,
        };
        archs.iter().enumerate().map(gpu).collect()
    }

    /// More VRAM was in use than an idle GPU shows, so another job's memory was on it.
    pub fn is_in_use(&self) -> bool {
        self.vram_used_percent > Some(5)
    }
}

/// The root under which `sys`, `dev` and `etc` are looked for.
#[derive(Clone, Debug, Default)]
pub struct Machine {
    pub sysroot: Option<PathBuf>,
}

/// 90402 is gfx942, and 90010 is gfx90a.
fn arch(version: u64) -> String {
    format!("gfx{}{:x}{:x}", version / 10_000, version / 100 % 100, version % 100)
}

impl Machine {
    pub fn path(&self, relative: &str) -> PathBuf {
        self.sysroot.as_deref().unwrap_or(Path::new("/")).join(relative)
    }

    pub fn read(&self, relative: &str) -> Option<String> {
        Some(fs::read_to_string(self.path(relative)).ok()?.trim().to_owned())
    }

    /// The amdgpu module's version; the driver that ships inside a kernel has none.
    pub fn driver(&self) -> Option<String> {
        self.read("sys/module/amdgpu/version")
    }

    pub fn kernel(&self) -> String {
        let running = || rustix::system::uname().release().to_string_lossy().into_owned();
        self.read("proc/sys/kernel/osrelease").unwrap_or_else(running)
    }

    /// The version of each part of these GPUs' firmware, or its versions if they differ.
    pub fn firmware(&self, gpus: &[Gpu]) -> BTreeMap<String, String> {
        let mut all: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        for gpu in gpus {
            let device = self.path(&format!("sys/class/drm/{}/device", gpu.render));
            let parts = device.join("fw_version").read_dir().into_iter().flatten().flatten();
            for path in parts.map(|part| part.path()).chain([device.join("vbios_version")]) {
                let Ok(version) = fs::read_to_string(&path) else { continue };
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                let name = name.trim_end_matches("_version").trim_end_matches("_fw");
                all.entry(name.into()).or_default().insert(version.trim().into());
            }
        }
        all.into_iter()
            .map(|(name, versions)| (name, Vec::from_iter(versions).join(", ")))
            .collect()
    }

    pub fn vram_used_percent(&self, render: &str) -> Option<u64> {
        let bytes =
            |name| self.read(&format!("sys/class/drm/{render}/device/mem_info_vram_{name}"));
        let used: u64 = bytes("used")?.parse().ok()?;
        let total: u64 = bytes("total")?.parse().ok()?;
        used.saturating_mul(100).checked_div(total)
    }

    /// The GPUs that the ROCm runtime would find here, in its order.
    pub fn gpus(&self) -> Result<Vec<Gpu>, String> {
        let reached =
            self.every_gpu()?.into_iter().flatten().filter(|gpu| self.reaches(&gpu.render));
        Ok(reached.enumerate().map(|(index, gpu)| Gpu { index, ..gpu }).collect())
    }

    /// These GPUs' indexes for a process that can reach every GPU, as a privileged container can.
    pub fn indexes_among_all(&self, gpus: &[Gpu]) -> Vec<usize> {
        let all = self.every_gpu().unwrap_or_default();
        let index_of = |gpu: &Gpu| {
            let same = all.iter().flatten().find(|other| other.render == gpu.render);
            same.map_or(gpu.index, |same| same.index)
        };
        gpus.iter().map(index_of).collect()
    }

    /// The driver's GPUs in its order, with `None` for one that it hides from us.
    fn every_gpu(&self) -> Result<Vec<Option<Gpu>>, String> {
        let folder = self.path("sys/class/kfd/kfd/topology/nodes");
        let listing = fs::read_dir(&folder).map_err(|error| {
            format!(
                "no AMD GPU is here ({}: {error}); load amdgpu, or use a GPU runner",
                folder.display()
            )
        })?;
        let mut nodes: Vec<u32> = listing
            .flatten()
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
            .collect();
        nodes.sort_unstable();
        let mut gpus = Vec::new();
        for node in nodes {
            let file = folder.join(format!("{node}/properties"));
            let text = match fs::read(&file) {
                Ok(bytes) => crate::text::decode(&bytes),
                // The driver hides the nodes that our device cgroup denies.
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                    gpus.push(None);
                    continue;
                }
                Err(error) => return Err(format!("{}: {error}", file.display())),
            };
            let pairs = text.lines().filter_map(|line| line.trim().split_once(char::is_whitespace));
            let values: HashMap<_, u64> =
                pairs.filter_map(|(key, value)| Some((key, value.trim().parse().ok()?))).collect();
            let value = |key| {
                let problem =
                    || format!("{} has no number for {key}; is the driver sound?", file.display());
                values.get(key).copied().ok_or_else(problem)
            };
            if value("simd_count")? == 0 {
                continue;
            }
            let render = format!("renderD{}", value("drm_render_minor")?);
            gpus.push(Some(Gpu {
                index: gpus.len(),
                arch: arch(value("gfx_target_version")?),
                uuid: value("unique_id")
                    .ok()
                    .filter(|&id| id != 0)
                    .map(|id| format!("GPU-{id:016x}")),
                vram_used_percent: self.vram_used_percent(&render),
                render,
            }));
        }
        if !self.path("dev/kfd").exists() {
            let path = self.path("dev/kfd");
            return Err(format!(
                "{} is missing; pass --device /dev/kfd to this container",
                path.display()
            ));
        }
        Ok(gpus)
    }

    /// The runtime skips a node that is missing or that a cgroup denies, and renumbers the rest.
    /// One that only its file mode denies can still be handed to a container.
    fn reaches(&self, render: &str) -> bool {
        let path = self.path(&format!("dev/dri/{render}"));
        let denied = || {
            let error = fs::File::open(&path).err().and_then(|error| error.raw_os_error());
            error == Some(rustix::io::Errno::PERM.raw_os_error())
        };
        path.exists() && (self.sysroot.is_some() || !denied())
    }

    /// What a container needs for these GPUs: each node's path here, and its usual name.
    pub fn nodes(&self, gpus: &[Gpu]) -> Vec<(PathBuf, String)> {
        if gpus.is_empty() {
            return Vec::new();
        }
        let mut names = vec!["dev/kfd".to_owned()];
        names.extend(gpus.iter().map(|gpu| format!("dev/dri/{}", gpu.render)));
        names.into_iter().map(|name| (self.path(&name), format!("/{name}"))).collect()
    }

    /// The groups that own those nodes, as numbers, since an image may lack their names.
    pub fn groups(&self, gpus: &[Gpu]) -> Vec<u32> {
        let nodes = self.nodes(gpus);
        let mut groups: Vec<_> =
            nodes.iter().filter_map(|(path, _)| Some(path.metadata().ok()?.gid())).collect();
        groups.sort_unstable();
        groups.dedup();
        groups
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_step_of_an_architecture_is_hexadecimal() {
        assert_eq!([90402, 90010, 110501].map(super::arch), ["gfx942", "gfx90a", "gfx1151"]);
    }
}
