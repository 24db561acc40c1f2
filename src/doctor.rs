//! Whether this runner can do the job, and how to mend it.

use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::host::{self, Gpu, Machine, Selector};
use crate::runtime::Engine;
use crate::suite::{Job, Origin, SuiteFile};
use crate::text;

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
pub struct Finding {
    pub id: String,
    pub status: Health,
    pub message: String,
    pub remedy: Option<&'static str>,
}

#[derive(Default)]
struct Exam(Vec<Finding>);

impl Exam {
    fn add(&mut self, id: &str, status: Health, message: impl ToString, remedy: &'static str) {
        let remedy = Some(remedy).filter(|remedy| status != Health::Ok && !remedy.is_empty());
        self.0.push(Finding { id: id.into(), status, message: message.to_string(), remedy });
    }
}

fn ok_if(holds: bool) -> Health {
    if holds { Health::Ok } else { Health::Fail }
}

pub async fn examine(
    file: Option<&SuiteFile>,
    machine: &Machine,
    asked: Option<&[Selector]>,
) -> Vec<Finding> {
    let targets = file.iter().flat_map(|file| {
        file.suite.targets.iter().map(|(name, target)| (&file.suite, name, target))
    });
    let mut jobs: Vec<Job> =
        targets.clone().flat_map(|(suite, name, target)| suite.jobs(name, target)).collect();
    jobs.retain(|job| job.skip.is_none());
    let on_host = |job: &Job| job.work.origin == Origin::Host;
    let mut exam = Exam::default();

    let mut disks =
        vec![("work", Some(PathBuf::from("."))), ("temporary", Some(std::env::temp_dir()))];
    if file.is_none() || !jobs.iter().all(on_host) {
        let described = async { Engine::connect().await?.describe().await }.await;
        match &described {
            Ok((version, _)) => exam.add("engine", Health::Ok, version, ""),
            Err(fault) => exam.add("engine", Health::Fail, fault, ""),
        }
        let is_local = std::env::var("DOCKER_HOST")
            .map_or(true, |host| host.is_empty() || host.starts_with("unix:"));
        disks.push((
            "images",
            described.ok().and_then(|found| found.1).filter(|_| is_local).map(PathBuf::from),
        ));
    }
    if file.is_none() || jobs.iter().any(|job| job.work.gpu.is_some()) {
        gpus(&mut exam, machine, asked, &jobs, jobs.iter().any(on_host));
    }
    disks.into_iter().for_each(|(name, path)| disk(&mut exam, name, path.as_deref()));
    for (_, name, target) in targets {
        driver(&mut exam, &format!("driver.{name}"), machine.driver(), target.rocm.as_deref());
    }
    if file.is_none() {
        driver(&mut exam, "driver", machine.driver(), None);
    }
    let setter = jobs
        .iter()
        .find(|job| job.work.env.contains_key(OVERRIDE))
        .map(|job| format!("the suite, for {}", job.id()));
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

fn gpus(
    exam: &mut Exam,
    machine: &Machine,
    asked: Option<&[Selector]>,
    jobs: &[Job],
    on_host: bool,
) {
    let ours = match host::assign(machine, asked) {
        Ok(ours) => ours,
        Err(why) => {
            let first = if machine.gpus().is_ok_and(|all| !all.is_empty()) {
                "assignment"
            } else {
                "devices"
            };
            exam.add(first, Health::Fail, why, "");
            let rest =
                ["devices", "assignment", "arch", "vram"].into_iter().filter(|id| *id != first);
            return rest.for_each(|id| exam.add(id, Health::Unknown, "no GPU is ours", ""));
        }
    };
    let by = if ours.channels.is_empty() {
        "nothing narrows them".into()
    } else {
        format!("by {}", ours.channels.join(" and "))
    };
    let renders = text::list(ours.gpus.iter().map(|gpu| &gpu.render));
    devices(exam, machine, &ours.gpus, on_host);
    exam.add(
        "assignment",
        Health::Ok,
        format!("{} GPU(s) are ours ({renders}); {by}", ours.gpus.len()),
        "",
    );

    let archs = text::list(
        ours.gpus.iter().map(|gpu| &gpu.arch).collect::<std::collections::BTreeSet<_>>(),
    );
    let mut needs = jobs.iter().filter_map(|job| Some((job.id(), job.work.gpu.as_ref()?)));
    match needs
        .find(|(_, need)| ours.gpus.iter().filter(|gpu| gpu.arch == need.arch).count() < need.count)
    {
        Some((job, need)) => {
            let message = format!(
                "{job} needs {} {} GPU(s), and ours are {} of {archs}",
                need.count,
                need.arch,
                ours.gpus.len()
            );
            exam.add(
                "arch",
                Health::Fail,
                message,
                "use a runner that has them, or change `gpu` in the suite",
            );
        }
        None if jobs.is_empty() => exam.add(
            "arch",
            Health::Unknown,
            format!("ours are {archs}"),
            "name a suite to compare them with",
        ),
        None => exam.add("arch", Health::Ok, format!("ours are {archs}, as the suite needs"), ""),
    }

    let busy = ours.gpus.iter().filter(|gpu| gpu.is_in_use());
    let busy = text::list(
        busy.map(|gpu| format!("{} ({}%)", gpu.render, gpu.vram_used_percent.unwrap_or(0))),
    );
    let unread = text::list(
        ours.gpus.iter().filter(|gpu| gpu.vram_used_percent.is_none()).map(|gpu| &gpu.render),
    );
    match (busy.is_empty(), unread.is_empty()) {
        (false, _) => exam.add(
            "vram",
            Health::Fail,
            format!("VRAM is in use on {busy}"),
            "run `probegate clean`, and stop what still holds it",
        ),
        (_, false) => exam.add(
            "vram",
            Health::Unknown,
            format!("the driver gives no figure for {unread}"),
            "",
        ),
        _ => exam.add("vram", Health::Ok, "our GPUs are idle", ""),
    }
}

fn devices(exam: &mut Exam, machine: &Machine, gpus: &[Gpu], on_host: bool) {
    let problem = |path: &Path| match path.metadata() {
        Ok(node) if !node.file_type().is_char_device() => Some("is not a device".to_owned()),
        Ok(node) if node.mode() & 0o060 != 0o060 && node.mode() & 0o006 != 0o006 => {
            Some("is closed to its group".into())
        }
        Ok(_) if on_host => std::fs::File::options()
            .read(true)
            .write(true)
            .open(path)
            .err()
            .map(|e| format!("cannot be opened ({e})")),
        found => found.err().map(|error| format!("cannot be seen ({error})")),
    };
    let bad = text::list(
        machine
            .nodes(gpus)
            .iter()
            .filter_map(|(path, _)| Some(format!("{} {}", path.display(), problem(path)?))),
    );
    let good = format!(
        "/dev/kfd and the render nodes are open to group(s) {}",
        text::list(machine.groups(gpus))
    );
    let remedy =
        "give the nodes to the render group with mode 0660; for host targets, join that group";
    exam.add("devices", ok_if(bad.is_empty()), if bad.is_empty() { good } else { bad }, remedy);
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

/// A driver's release, from the module's version, which follows the kernel that it was cut from.
fn release(module: &str) -> Option<(u32, u32)> {
    let numbers: Vec<u32> = module.split(['.', '-']).map_while(|part| part.parse().ok()).collect();
    Some(match numbers[..] {
        [major @ 30..=99, minor, ..] => (major, minor),
        [6, 7, 0, ..] => (6, 1),
        [6, 8, 5, ..] => (6, 2),
        [6, 10, 5, ..] => (6, 3),
        [6, 12, 12, ..] => (6, 4),
        [6, 14, 14, ..] => (30, 10),
        [6, 16, 6, ..] => (30, 20),
        [6, 16, 13, ..] => (30, 30),
        _ => return None,
    })
}

/// Whether AMD supports this ROCm on this driver release; `None` for a pair that we have no word on.
fn supports(release: (u32, u32), rocm: &str) -> Option<bool> {
    let line: Vec<_> = rocm.split('.').take(2).collect();
    match (release, &line[..]) {
        ((6, 1..=3), ["7", "2"]) | ((31, 40 | 50), ["6", "4"]) => Some(false),
        ((6, 1..=4) | (30, 10 | 20 | 30) | (31, 40 | 50), ["6", "4"] | ["7", "2"]) => Some(true),
        _ => None,
    }
}

fn driver(exam: &mut Exam, id: &str, module: Option<String>, rocm: Option<&str>) {
    let Some(module) = module else {
        return exam.add(
            id,
            Health::Unknown,
            "amdgpu gives no version, as when it came with the kernel",
            "",
        );
    };
    match rocm.and_then(|rocm| Some((rocm, supports(release(&module)?, rocm)?))) {
        Some((rocm, fits)) => {
            let message = format!(
                "ROCm {rocm} is {} the window of amdgpu {module}",
                if fits { "within" } else { "outside" }
            );
            exam.add(id, ok_if(fits), message, "install a driver from within a year of that ROCm");
        }
        None => exam.add(
            id,
            Health::Unknown,
            format!("amdgpu is {module}, whose window for this ROCm we do not know"),
            "see AMD's driver support matrix",
        ),
    }
}
