//! Holds the results of `probegate doctor`. `doctor` adds what it finds about the machine, and each
//! back end adds what it finds about itself.

use std::path::Path;

use indexmap::IndexMap;
use serde::Serialize;

use crate::suite::Job;
use crate::text;

const FULL_GIB: u64 = 1;
/// A ROCm PyTorch image unpacks to tens of gigabytes.
pub(super) const IMAGE_GIB: u64 = 100;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    Ok,
    Warn,
    Fail,
    /// It could not be checked, which is not the same as fine.
    Unknown,
}

impl Health {
    pub fn ok_if(is_fine: bool) -> Self {
        if is_fine { Self::Ok } else { Self::Fail }
    }
}

#[derive(Serialize)]
pub struct Item {
    pub id: String,
    pub status: Health,
    pub message: String,
    pub remedy: Option<&'static str>,
}

#[derive(Default)]
pub struct Exam(pub Vec<Item>);

impl Exam {
    pub fn add(&mut self, id: &str, status: Health, message: impl ToString, remedy: &'static str) {
        let remedy = if status == Health::Ok || remedy.is_empty() { None } else { Some(remedy) };
        self.0.push(Item { id: id.into(), status, message: message.to_string(), remedy });
    }

    /// Adds `disk.NAME`, which warns if the folder's disk has less than `wanted_gib` free.
    pub fn add_disk(&mut self, name: &str, folder: Option<&Path>, wanted_gib: u64) {
        let id = format!("disk.{name}");
        let Some(folder) = folder else { return self.add_unseen_disk(&id) };
        let Ok(disk) = rustix::fs::statvfs(folder) else { return self.add_unseen_disk(&id) };
        let free = disk.f_bavail.saturating_mul(disk.f_frsize) >> 30;
        let status = if free < FULL_GIB {
            Health::Fail
        } else if free < wanted_gib {
            Health::Warn
        } else {
            Health::Ok
        };
        let remedy = "free some space, as with `docker system prune`; a ROCm image can take 70 GB";
        self.add(&id, status, format!("{free} GiB free in {}", folder.display()), remedy);
    }

    fn add_unseen_disk(&mut self, id: &str) {
        self.add(id, Health::Unknown, "that folder cannot be seen from here", "");
    }
}

/// Adds `devices.TARGET` for each target that has `container.devices`.
pub(super) fn examine_devices(jobs: &[&Job], is_on_this_machine: bool, exam: &mut Exam) {
    let by_target: IndexMap<_, _> =
        jobs.iter().map(|job| (job.id.target(), &job.work.container.devices)).collect();
    for (target, devices) in by_target.into_iter().filter(|(_, devices)| !devices.is_empty()) {
        let id = format!("devices.{target}");
        let here = devices.iter().filter_map(|device| device.split(':').next());
        let missing = text::list(here.filter(|path| !Path::new(path).exists()));
        if !is_on_this_machine {
            exam.add(&id, Health::Unknown, "the engine is on another machine", "");
        } else if missing.is_empty() {
            exam.add(&id, Health::Ok, format!("this runner has {}", text::list(devices)), "");
        } else {
            let remedy = "use a runner that has it, or remove it from `container.devices`";
            exam.add(&id, Health::Fail, format!("this runner has no {missing}"), remedy);
        }
    }
}
