//! The `code` and `code.NAME` checks: the files that a gate leaves have GPU code for each
//! architecture, and its kernels keep within their bounds. `gpu_code/` reads the files, so this
//! needs no GPU.

use std::collections::BTreeMap;
use std::path::Path;

use super::control::{Control, Finding, prove};
use super::resources::just_past;
use super::{Check, Evidence, Judged};
use crate::gpu_code::{self, Bundle, CodeFile, Kernel, Resources, TargetId, Unread};
use crate::id::{Blocker, CheckKind, CheckName};
use crate::outcome::Fault;
use crate::store::FileKind;
use crate::suite::{CodeExpect, CodeKernelExpect, Count, Job};
use crate::text;

pub fn checks(job: &Job) -> Vec<Check<'_>> {
    let Some(expect) = job.gate().and_then(|gate| gate.expect.code.as_ref()) else {
        return Vec::new();
    };
    let mut checks = vec![Check::live(CheckKind::Code, |evidence| judge_archs(evidence, expect))];
    for (name, kernel) in &expect.kernels {
        let name = CheckName::about(CheckKind::Code, name);
        checks.push(Check::live(name, move |evidence| judge_kernel(evidence, expect, kernel)));
    }
    checks
}

impl Evidence<'_> {
    /// The files with GPU code among those that the gate left.
    fn code(&self, expect: &CodeExpect) -> Result<&Vec<CodeFile>, Fault> {
        self.code.get_or_init(|| read(self, expect)).as_ref().map_err(Fault::clone)
    }
}

fn read(evidence: &Evidence, expect: &CodeExpect) -> Result<Vec<CodeFile>, Fault> {
    evidence.ended()?;
    let folder = evidence.folder.join(evidence.file(FileKind::Outputs).unwrap_or("files"));
    let kept = walkdir::WalkDir::new(&folder).sort_by_file_name().into_iter().flatten();
    let kept: Vec<_> =
        kept.filter(|it| it.file_type().is_file()).map(|it| it.into_path()).collect();
    let kept: Vec<&Path> = kept.iter().filter_map(|path| path.strip_prefix(&folder).ok()).collect();
    let mut wanted = std::collections::BTreeSet::new();
    for pattern in &expect.files {
        let globs = evidence.job.work.globs_beneath(pattern);
        let was_kept = |glob: &crate::suite::Glob| {
            evidence.record.inputs.work.artifacts.contains(&glob.to_string())
        };
        if !globs.iter().all(was_kept) {
            return Err(Fault::undecidable(format!("that run did not keep {pattern}")));
        }
        let matching: Vec<_> =
            kept.iter().filter(|path| globs.iter().any(|it| it.matches(path))).collect();
        if matching.is_empty() {
            return Err(Fault::workload(format!(
                "expected GPU code in {pattern}, but no plain file matches that; if it is a link, name the file that it leads to"
            )));
        }
        wanted.extend(matching);
    }
    let mut files = Vec::new();
    for name in wanted {
        files.extend(gpu_code::read(&folder.join(name), name).map_err(Fault::workload)?);
    }
    join_kpack_archives(files)
}

/// Puts each library's code back together, from the archives that hold it for each architecture.
fn join_kpack_archives(mut files: Vec<CodeFile>) -> Result<Vec<CodeFile>, Fault> {
    let mut libraries: BTreeMap<String, BTreeMap<String, Bundle>> = BTreeMap::new();
    for file in &mut files {
        for bundle in file.bundles.extract_if(.., |bundle| bundle.taken_from.is_some()) {
            let name = bundle.taken_from.unwrap_or_default();
            let library = name.split('#').next().unwrap_or_default().to_owned();
            let joined = libraries.entry(library).or_default().entry(name).or_default();
            joined.objects.extend(bundle.objects);
        }
    }
    for file in &files {
        let remedy = match &file.unread {
            None => continue,
            Some(Unread::InKpack { binary, .. }) if libraries.contains_key(binary) => continue,
            Some(Unread::InKpack { .. }) => "add those to `files`",
            Some(Unread::Form(_)) => "name the linked library or program instead",
        };
        let why = file.unread.as_ref().map(ToString::to_string).unwrap_or_default();
        return Err(Fault::unproved(format!("{}: {why}; {remedy}", file.path)));
    }
    files.retain(|file| !file.bundles.is_empty());
    for (path, bundles) in libraries {
        files.push(CodeFile { path, bundles: bundles.into_values().collect(), unread: None });
    }
    Ok(files)
}

fn archs(job: &Job, expect: &CodeExpect) -> Vec<TargetId> {
    let of_target = || job.arch.iter().filter_map(|arch| arch.parse().ok()).collect();
    expect.archs.clone().unwrap_or_else(of_target)
}

/// A bundle with no kernels, such as that of a file with only host code, is never loaded.
fn is_needed(bundle: &Bundle) -> bool {
    bundle.objects.iter().any(|object| !object.kernels.is_empty() || object.target.is_spirv())
}

fn test_archs(files: &[CodeFile], archs: &[TargetId], expect: &CodeExpect) -> Finding {
    if !files.iter().any(|file| file.bundles.iter().any(is_needed)) {
        return Err(format!(
            "expected GPU code in {}, but there is none",
            text::list(&expect.files)
        ));
    }
    for file in files {
        let needed: Vec<_> = file.bundles.iter().filter(|bundle| is_needed(bundle)).collect();
        for arch in archs {
            let lacking = needed.iter().filter(|bundle| bundle.object_for(arch).is_none()).count();
            let seen = match lacking {
                0 => continue,
                _ if lacking == needed.len() => {
                    format!("it has only {}", text::list(file.targets()))
                }
                _ => format!("{lacking} of its {} bundles have none", needed.len()),
            };
            return Err(format!(
                "expected {} to have code that HIP would load on {arch}, but {seen}",
                file.path
            ));
        }
    }
    Ok(format!(
        "there is code for {} in {}",
        text::list(archs),
        text::list(files.iter().map(|it| &it.path))
    ))
}

fn judge_archs(evidence: &Evidence, expect: &CodeExpect) -> Judged {
    let files = evidence.code(expect)?;
    let archs = archs(evidence.job, expect);
    let controls = archs.iter().map(|arch| {
        Control::new(format!("the code for {arch} removed"), move || {
            let mut files = files.clone();
            for bundle in files.iter_mut().flat_map(|file| &mut file.bundles) {
                bundle.objects.retain(|object| object.target.fit_for(arch).is_none());
            }
            Ok(files)
        })
    });
    Ok(prove(files, |files| test_archs(files, &archs, expect), controls))
}

/// A value that a suite can bound.
struct Bounded {
    key: &'static str,
    bounds: fn(&CodeKernelExpect) -> Option<Count>,
    get: fn(&Resources) -> Option<u64>,
    set: fn(&mut Resources, u64),
}

const BOUNDED: [Bounded; 6] = [
    Bounded {
        key: "vgpr",
        bounds: |it| it.vgpr,
        get: |it| Some(it.vgpr),
        set: |it, n| it.vgpr = n,
    },
    Bounded {
        key: "sgpr",
        bounds: |it| it.sgpr,
        get: |it| Some(it.sgpr),
        set: |it, n| it.sgpr = n,
    },
    Bounded { key: "lds", bounds: |it| it.lds, get: |it| Some(it.lds), set: |it, n| it.lds = n },
    Bounded {
        key: "scratch",
        bounds: |it| it.scratch,
        get: |it| Some(it.scratch),
        set: |it, n| it.scratch = n,
    },
    Bounded { key: "spills", bounds: |it| it.spills, get: |it| Some(it.spills()), set: set_spills },
    Bounded {
        key: "waves",
        bounds: |it| it.waves,
        get: |it| it.waves,
        set: |it, n| it.waves = Some(n),
    },
];

fn set_spills(resources: &mut Resources, count: u64) {
    resources.vgpr_spills = count;
    resources.sgpr_spills = 0;
}

fn bounds(expect: &CodeKernelExpect) -> impl Iterator<Item = (&'static Bounded, Count)> {
    BOUNDED.iter().filter_map(|value| Some((value, (value.bounds)(expect)?)))
}

/// A kernel that matches, as HIP would load it on one architecture.
#[derive(Clone)]
struct Loaded<'a> {
    arch: &'a TargetId,
    kernel: Kernel,
}

fn test_kernels(kernels: &[Loaded], archs: &[TargetId], expect: &CodeKernelExpect) -> Finding {
    if let Some(arch) = archs.iter().find(|arch| kernels.iter().all(|it| it.arch != *arch)) {
        return Err(format!(
            "expected a kernel that matches `{}` for {arch}, and there is none",
            expect.pattern
        ));
    }
    let mut seen = vec![text::count(kernels.len(), "kernel")];
    for (value, bounds) in bounds(expect) {
        let values =
            || kernels.iter().filter_map(|it| Some((it, (value.get)(&it.kernel.resources)?)));
        let broken: Vec<_> = values().filter(|(_, number)| !bounds.allow(*number)).collect();
        let excess = |number: u64| bounds.max.or(bounds.min).map(|bound| number.abs_diff(bound));
        if let Some((worst, number)) = broken.iter().max_by_key(|(_, number)| excess(*number)) {
            let name = text::line(&text::clip(&gpu_code::demangle(&worst.kernel.symbol), 200));
            return Err(format!(
                "expected {} to be {bounds}, saw {number} on {} in {name} ({} of {} kernels fail)",
                value.key,
                worst.arch,
                broken.len(),
                kernels.len()
            ));
        }
        let numbers = || values().map(|(_, number)| number);
        seen.push(format!(
            "{} {}",
            value.key,
            Count { min: numbers().min(), max: numbers().max() }
        ));
    }
    Ok(seen.join(", "))
}

fn judge_kernel(evidence: &Evidence, code: &CodeExpect, expect: &CodeKernelExpect) -> Judged {
    let files =
        evidence.code(code).map_err(|fault| fault.blocking(Blocker::Check(CheckKind::Code)))?;
    let archs = archs(evidence.job, code);
    let regex = &expect.pattern.0;
    let mut kernels = Vec::new();
    for arch in &archs {
        let bundles = files.iter().flat_map(|file| &file.bundles);
        for object in bundles.filter_map(|bundle| bundle.object_for(arch)) {
            if object.target.is_spirv() {
                return Err(Fault::unproved(format!(
                    "HIP compiles SPIR-V for {arch} only as it loads it, so its registers are not known; build for {arch} itself"
                )));
            }
            let matches = |it: &&Kernel| {
                regex.is_match(&it.symbol) || regex.is_match(&gpu_code::demangle(&it.symbol))
            };
            let matching = object.kernels.iter().filter(matches);
            kernels.extend(matching.map(|kernel| Loaded { arch, kernel: kernel.clone() }));
        }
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
    for (value, bounds) in bounds(expect) {
        for number in just_past(bounds.min, bounds.max) {
            controls.push(Control::new(format!("{} pushed to {number}", value.key), move || {
                let mut kernels = kernels.clone();
                (value.set)(&mut kernels[0].kernel.resources, number);
                Ok(kernels)
            }));
        }
    }
    Ok(prove(kernels, |kernels| test_kernels(kernels, &archs, expect), controls))
}
