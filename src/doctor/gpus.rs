//! Checks for `doctor` that this machine has GPUs, that some are assigned to us, and that those can
//! be opened, are of the kind that the suite needs, and are idle. It asks `machine` about them.

use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

use crate::backend::{Exam, Health};
use crate::machine::{self, Gpu, Locks, Machine, Selector};
use crate::suite::Job;
use crate::text;

pub(super) fn gpus(
    exam: &mut Exam,
    machine: &Machine,
    asked: Option<&[Selector]>,
    jobs: &[Job],
    on_host: bool,
) {
    let ours = match machine::assign(machine, asked) {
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
            for id in rest {
                exam.add(id, Health::Unknown, "no GPU is ours", "");
            }
            return;
        }
    };
    let by = if ours.limits.is_empty() {
        "nothing narrows them".into()
    } else {
        format!("by {}", ours.limits.join(" and "))
    };
    let renders = text::list(ours.gpus.iter().map(|gpu| &gpu.render));
    devices(exam, machine, &ours.gpus, on_host);
    withdrawals(exam, machine, &ours.gpus);
    exam.add(
        "assignment",
        Health::Ok,
        format!("we have {} ({renders}); {by}", text::count(ours.gpus.len(), "GPU")),
        "",
    );

    architectures(exam, &ours.gpus, jobs);
    vram(exam, &ours.gpus);
}

fn architectures(exam: &mut Exam, gpus: &[Gpu], jobs: &[Job]) {
    let archs: std::collections::BTreeSet<_> = gpus.iter().map(|gpu| &gpu.arch).collect();
    let archs = text::list(archs);
    let count_of = |arch: &str| gpus.iter().filter(|gpu| gpu.arch == arch).count();
    let mut needs = jobs.iter().flat_map(|job| job.work.needs().map(|need| (&job.id, need)));
    match needs.find(|(_, need)| count_of(&need.arch) < need.count) {
        Some((job, need)) => {
            let message =
                format!("{job} needs {need}, and this runner has {} of {archs}", gpus.len());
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
            format!("this runner has {archs}"),
            "name a suite to compare them with",
        ),
        None => {
            exam.add("arch", Health::Ok, format!("this runner has {archs}, as the suite needs"), "")
        }
    }
}

fn vram(exam: &mut Exam, gpus: &[Gpu]) {
    let busy = gpus.iter().filter(|gpu| gpu.is_in_use());
    let busy = text::list(
        busy.map(|gpu| format!("{} ({}%)", gpu.render, gpu.vram_used_percent.unwrap_or(0))),
    );
    let unread = gpus.iter().filter(|gpu| gpu.vram_used_percent.is_none());
    let unread = text::list(unread.map(|gpu| &gpu.render));
    if !busy.is_empty() {
        let remedy = "run `probegate clean`, and stop what still holds it";
        exam.add("vram", Health::Fail, format!("VRAM is in use on {busy}"), remedy);
    } else if !unread.is_empty() {
        exam.add("vram", Health::Unknown, format!("the driver gives no figure for {unread}"), "");
    } else {
        exam.add("vram", Health::Ok, "our GPUs are idle", "");
    }
}

/// Adds `withdrawn.NODE` for each withdrawn GPU. That fails the runner only if no GPU is left.
fn withdrawals(exam: &mut Exam, machine: &Machine, gpus: &[Gpu]) {
    let locks = Locks::of(machine);
    let withdrawn: Vec<_> =
        gpus.iter().filter_map(|gpu| Some((&gpu.render, locks.withdrawal(gpu)?))).collect();
    let status = if withdrawn.len() == gpus.len() { Health::Fail } else { Health::Warn };
    for (render, withdrawal) in withdrawn {
        let message = text::line(&format!("since {}: {}", withdrawal.time, withdrawal.reason));
        let remedy = "reset the GPU or restart the machine; each run checks it again";
        exam.add(&format!("withdrawn.{render}"), status, message, remedy);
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
        "/dev/kfd and the render nodes are open to their groups ({})",
        text::list(machine.groups(gpus))
    );
    let remedy =
        "give the nodes to the render group with mode 0660; for host targets, join that group";
    if bad.is_empty() {
        exam.add("devices", Health::Ok, good, "");
    } else {
        exam.add("devices", Health::Fail, bad, remedy);
    }
}
