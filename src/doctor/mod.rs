//! Whether this runner can do the job, and how to mend it.

mod driver;
mod gpus;

use std::path::{Path, PathBuf};

use driver::driver;
use gpus::gpus;
use serde::Serialize;

use crate::backend::Engine;
use crate::machine::{Machine, Selector};
use crate::suite::{Job, Origin, SuiteFile};

/// A ROCm PyTorch image unpacks to tens of gigabytes.
const IMAGE_GIB: u64 = 100;
const FULL_GIB: u64 = 1;
const OVERRIDE: &str = "HSA_OVERRIDE_GFX_VERSION";

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    Ok,
    Warn,
    Fail,
    /// It could not be checked, which is not the same as fine.
    Unknown,
}

#[derive(Serialize)]
pub struct Item {
    pub id: String,
    pub status: Health,
    pub message: String,
    pub remedy: Option<&'static str>,
}

#[derive(Default)]
struct Exam(Vec<Item>);

impl Exam {
    fn add(&mut self, id: &str, status: Health, message: impl ToString, remedy: &'static str) {
        let remedy = Some(remedy).filter(|remedy| status != Health::Ok && !remedy.is_empty());
        self.0.push(Item { id: id.into(), status, message: message.to_string(), remedy });
    }
}

fn ok_if(holds: bool) -> Health {
    if holds { Health::Ok } else { Health::Fail }
}

pub async fn examine(
    file: Option<&SuiteFile>,
    only_arch: Option<&str>,
    machine: &Machine,
    asked: Option<&[Selector]>,
) -> Vec<Item> {
    let targets = file.iter().flat_map(|file| &file.targets);
    let mut jobs: Vec<Job> = file.map(SuiteFile::every_job).unwrap_or_default();
    jobs.retain(|job| {
        job.skip.is_none()
            && (only_arch.is_none() || job.arch.is_none() || job.arch.as_deref() == only_arch)
    });
    let on_host = |job: &Job| job.work.origin == Origin::Host;
    let mut exam = Exam::default();

    let mut disks =
        vec![("work", Some(PathBuf::from("."))), ("temporary", Some(std::env::temp_dir()))];
    if file.is_none() || !jobs.iter().all(on_host) {
        let described = async { Engine::connect().await?.describe().await }.await;
        match &described {
            Ok(engine) if engine.is_rootless => exam.add(
    "engine",
    Health::Warn,
    format!("{}; it is rootless, so a job sees every GPU in sysfs, and its groups do not open the devices", engine.version),
    "let the engine's user open /dev/kfd and the render nodes; if `arch` then names no GPU, use a rootful engine",
),
Ok(engine) => exam.add("engine", Health::Ok, &engine.version, ""),
            Err(fault) => exam.add("engine", Health::Fail, fault, ""),
        }

        disks.push((
            "images",
            described.ok().and_then(|engine| engine.images).filter(|_| Engine::is_local()),
        ));
    }
    if file.is_none() || jobs.iter().any(|job| job.work.device().is_some()) {
        gpus(&mut exam, machine, asked, &jobs, jobs.iter().any(on_host));
    }
    disks.into_iter().for_each(|(name, path)| disk(&mut exam, name, path.as_deref()));
    for (name, target) in targets.filter(|(_, target)| !target.emulated) {
        driver(&mut exam, &format!("driver.{name}"), machine.driver(), target.rocm.as_deref());
    }
    if file.is_none() {
        driver(&mut exam, "driver", machine.driver(), None);
    }
    let setter = jobs
        .iter()
        .find(|job| job.work.env.contains_key(OVERRIDE))
        .map(|job| format!("the suite, for {}", job.id));
    match setter.or(std::env::var_os(OVERRIDE).map(|_| "this environment".into())) {
        Some(by) => exam.add(
            "override",
            Health::Fail,
            format!("{OVERRIDE} is set by {by}"),
            "unset it: it runs code built for another GPU, which faults",
        ),
        None => exam.add(
            "override",
            Health::Ok,
            format!("{OVERRIDE} is not set here or in the suite"),
            "",
        ),
    }
    exam.0
}

fn disk(exam: &mut Exam, name: &str, path: Option<&Path>) {
    let id = format!("disk.{name}");
    let Some((path, disk)) = path.and_then(|path| Some((path, rustix::fs::statvfs(path).ok()?)))
    else {
        return exam.add(&id, Health::Unknown, "that folder cannot be seen from here", "");
    };
    let status = match disk.f_bavail.saturating_mul(disk.f_frsize) >> 30 {
        free if free < FULL_GIB => (Health::Fail, free),
        free if free < IMAGE_GIB && name == "images" => (Health::Warn, free),
        free => (Health::Ok, free),
    };
    let remedy = "free some space, as with `docker system prune`; a ROCm image can take 70 GB";
    exam.add(&id, status.0, format!("{} GiB free in {}", status.1, path.display()), remedy);
}
