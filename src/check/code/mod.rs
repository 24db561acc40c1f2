//! The `code` and `code.NAME` checks: the files that a gate leaves have GPU code for each
//! architecture, and its kernels keep within their bounds. `gpu_code/` reads the files, so this
//! needs no GPU.

mod archs;
mod files;

pub use files::Code;

use super::control::{Control, Finding, prove};
use super::resources::just_past;
use super::{Check, Evidence, Judged};
use crate::gpu_code::{self, Kernel, Resources, TargetId};
use crate::id::{Blocker, CheckKind, CheckName};
use crate::outcome::{Fault, Status, Verdict};
use crate::suite::{CodeExpect, CodeKernelExpect, Count, Job, Pattern, Resource};
use crate::text;

pub fn checks(job: &Job) -> Vec<Check<'_>> {
    let Some(expect) = job.gate().and_then(|gate| gate.expect.code.as_ref()) else {
        return Vec::new();
    };
    let mut checks = vec![Check::live(CheckKind::Code, |evidence| archs::judge(evidence, expect))];
    for (name, kernel) in &expect.kernels {
        let name = CheckName::about(CheckKind::Code, name);
        checks.push(Check::live(name, move |evidence| judge_kernel(evidence, expect, kernel)));
    }
    checks
}

impl Evidence<'_> {
    /// The files with GPU code among those that the gate left.
    fn code(&self, expect: &CodeExpect) -> Result<&Code, Fault> {
        self.code.get_or_init(|| Code::read(self, expect)).as_ref().map_err(Fault::clone)
    }
}

/// A library may be gigabytes, and its bundles compressed, so these checks' controls do not rewrite
/// it. The report must not suggest that they did.
fn with_scope_of_controls(verdict: Verdict) -> Verdict {
    let scope = "; the controls changed the parsed values, and not the stored files";
    Verdict { control: verdict.control.map(|control| control + scope), ..verdict }
}

fn archs(job: &Job, expect: &CodeExpect) -> Vec<TargetId> {
    let of_target = || job.arch.iter().filter_map(|arch| arch.parse().ok()).collect();
    expect.archs.clone().unwrap_or_else(of_target)
}

fn amount(used: &Resources, resource: Resource) -> Option<u64> {
    match resource {
        Resource::Vgpr => Some(used.vgpr),
        Resource::Sgpr => Some(used.sgpr),
        Resource::Lds => Some(used.lds),
        Resource::Scratch => Some(used.scratch),
        Resource::Spills => Some(used.spills()),
        Resource::Waves => used.waves,
    }
}

fn set_amount(used: &mut Resources, resource: Resource, amount: u64) {
    match resource {
        Resource::Vgpr => used.vgpr = amount,
        Resource::Sgpr => used.sgpr = amount,
        Resource::Lds => used.lds = amount,
        Resource::Scratch => used.scratch = amount,
        Resource::Spills => (used.vgpr_spills, used.sgpr_spills) = (amount, 0),
        Resource::Waves => used.waves = Some(amount),
    }
}

/// A kernel that matches, as HIP would load it on one architecture.
#[derive(Clone)]
struct Loaded<'a> {
    arch: &'a TargetId,
    kernel: Kernel,
}

fn test_kernels(kernels: &[Loaded], archs: &[TargetId], expect: &CodeKernelExpect) -> Finding {
    if let Some(arch) = archs.iter().find(|arch| kernels.iter().all(|it| it.arch != *arch)) {
        let except = expect.except.as_ref().map(|it| format!(" and not `{it}`"));
        return Err(format!(
            "expected a kernel that matches `{}`{} for {arch}, and there is none",
            expect.pattern,
            except.unwrap_or_default()
        ));
    }
    let mut seen = vec![text::count(kernels.len(), "kernel")];
    for (resource, bounds) in expect.resources() {
        let values =
            || kernels.iter().filter_map(|it| Some((it, amount(&it.kernel.resources, resource)?)));
        let broken: Vec<_> = values().filter(|(_, number)| !bounds.allow(*number)).collect();
        let excess = |number: u64| bounds.max.or(bounds.min).map(|bound| number.abs_diff(bound));
        if let Some((worst, number)) = broken.iter().max_by_key(|(_, number)| excess(*number)) {
            let name = text::line(&text::clip(&gpu_code::demangle(&worst.kernel.symbol), 200));
            return Err(format!(
                "expected {resource} to be {bounds}, saw {number} on {} in {name} ({} of {} kernels fail)",
                worst.arch,
                broken.len(),
                kernels.len()
            ));
        }
        let numbers = || values().map(|(_, number)| number);
        seen.push(format!("{resource} {}", Count { min: numbers().min(), max: numbers().max() }));
    }
    Ok(seen.join(", "))
}

fn is_named_by(kernel: &Kernel, pattern: &Pattern) -> bool {
    pattern.0.is_match(&kernel.symbol) || pattern.0.is_match(&gpu_code::demangle(&kernel.symbol))
}

fn judge_kernel(evidence: &Evidence, code: &CodeExpect, expect: &CodeKernelExpect) -> Judged {
    let blocked = |fault: Fault| fault.blocking(Blocker::Check(CheckKind::Code));
    let files = &evidence.code(code).map_err(blocked)?.files;
    let archs = archs(evidence.job, code);
    let mut kernels = Vec::new();
    let mut excepted = 0;
    for arch in &archs {
        let bundles = files.iter().flat_map(|file| &file.bundles);
        for object in bundles.filter_map(|bundle| bundle.object_for(arch)) {
            if object.target.is_spirv() {
                return Err(Fault::unproved(format!(
                    "HIP compiles SPIR-V for {arch} only as it loads it, so its registers are not known; build for {arch} itself"
                )));
            }
            for kernel in object.kernels.iter().filter(|it| is_named_by(it, &expect.pattern)) {
                if expect.except.as_ref().is_some_and(|except| is_named_by(kernel, except)) {
                    excepted += 1;
                } else {
                    kernels.push(Loaded { arch, kernel: kernel.clone() });
                }
            }
        }
    }
    if let Some(except) = expect.except.as_ref().filter(|_| excepted == 0 && !kernels.is_empty()) {
        return Ok(Verdict::fail(format!(
            "expected `except` to leave out some kernel, but none that matches `{}` also matches `{except}`; remove it or fix it",
            expect.pattern
        )));
    }
    if expect.waves.is_some()
        && let Some(unknown) = kernels.iter().find(|it| it.kernel.resources.waves.is_none())
    {
        return Err(Fault::unproved(format!(
            "probegate does not know the waves of {}; bound `vgpr`",
            unknown.arch
        )));
    }

    let kernels = &kernels;
    let mut controls = vec![Control::new("its kernels removed", || Ok(Vec::new()))];
    for (resource, bounds) in expect.resources() {
        for number in just_past(bounds.min, bounds.max) {
            controls.push(Control::new(format!("{resource} pushed to {number}"), move || {
                let mut kernels = kernels.clone();
                set_amount(&mut kernels[0].kernel.resources, resource, number);
                Ok(kernels)
            }));
        }
    }
    let mut verdict = prove(kernels, |kernels| test_kernels(kernels, &archs, expect), controls);
    if verdict.status == Status::Pass && excepted > 0 {
        verdict.message += &format!("; `except` left out {}", text::count(excepted, "kernel"));
    }
    Ok(with_scope_of_controls(verdict))
}
