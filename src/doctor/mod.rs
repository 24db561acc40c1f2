//! Does the work of `probegate doctor`, which says whether this runner can run a suite and how to
//! fix it if not. It asks each back end that the suite uses, and checks the `gpus`, the `driver`
//! and the disks itself.

mod driver;
mod gpus;

use std::path::Path;
use std::rc::Rc;

use driver::driver;
use gpus::gpus;

use crate::backend::{Backends, Exam, Health, Item};
use crate::machine::{Machine, Selector};
use crate::store::{Runtime, Tags};
use crate::suite::{Job, SuiteFile};

const OVERRIDE: &str = "HSA_OVERRIDE_GFX_VERSION";

pub async fn examine(
    file: Option<&SuiteFile>,
    only_arch: Option<&str>,
    tags: &Tags,
    machine: &Machine,
    asked: Option<&[Selector]>,
    runtime: Runtime,
) -> Vec<Item> {
    let targets = file.iter().flat_map(|file| &file.targets);
    let mut jobs: Vec<Job> = file.map(SuiteFile::every_job).unwrap_or_default();
    jobs.retain(|job| {
        job.skip.is_none()
            && tags.select(&job.tags)
            && (only_arch.is_none() || job.arch.is_none() || job.arch.as_deref() == only_arch)
    });
    let backends = Backends::new(runtime).without_other_runtimes();
    let mut exam = Exam::default();
    for backend in backends.all() {
        let own: Vec<_> =
            jobs.iter().filter(|job| Rc::ptr_eq(&backends.of(job), backend)).collect();
        if file.is_none() || !own.is_empty() {
            backend.examine(&own, &mut exam).await;
        }
    }
    let on_host = |job: &Job| backends.of(job).is_unconfined();
    if file.is_none() || jobs.iter().any(|job| job.work.device().is_some()) {
        gpus(&mut exam, machine, asked, &jobs, jobs.iter().any(on_host));
    }
    exam.add_disk("work", Some(Path::new(".")), 0);
    exam.add_disk("temporary", Some(&std::env::temp_dir()), 0);
    let is_selected =
        |name: &str| tags.is_empty() || jobs.iter().any(|job| job.id.target() == name);
    for (name, target) in targets.filter(|(name, target)| !target.emulated && is_selected(name)) {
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
