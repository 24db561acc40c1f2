//! The `code` check: each entry of `files` has GPU code, and there is code for each architecture.

use std::collections::{BTreeMap, BTreeSet};

use super::{Code, archs, with_scope_of_controls};
use crate::check::control::{Control, Finding, prove};
use crate::check::{Evidence, Judged};
use crate::gpu_code::{Bundle, CodeFile, TargetId, without_gpu_names};
use crate::outcome::Fault;
use crate::suite::CodeExpect;
use crate::text;

/// A bundle with no kernels, such as that of a file with only host code, is never loaded.
fn needed(file: &CodeFile) -> impl Iterator<Item = &Bundle> {
    file.bundles.iter().filter(|bundle| bundle.has_kernels())
}

fn has_code(file: &CodeFile) -> bool {
    needed(file).next().is_some()
}

/// HIP loads each of a library's own bundles, so all of them need code for the GPU.
fn test_library(file: &CodeFile, arch: &TargetId) -> Result<(), String> {
    let own: Vec<_> = needed(file).filter(|bundle| !bundle.is_loaded_on_demand).collect();
    let seen = match own.iter().filter(|bundle| bundle.object_for(arch).is_none()).count() {
        0 => return Ok(()),
        lacking if lacking == own.len() => {
            let objects = own.iter().flat_map(|bundle| &bundle.objects);
            let targets: BTreeSet<_> = objects.map(|object| &object.target).collect();
            format!("it has only {}", text::list(targets))
        }
        lacking => format!("{lacking} of its {} bundles have none", own.len()),
    };
    Err(format!("expected {} to have code that HIP would load on {arch}, but {seen}", file.path))
}

/// The sets of files from which a program picks those for its GPU. A set lies within one entry of
/// `files`, or within entries that differ only in a GPU's name.
fn sets(code: &Code) -> BTreeMap<(String, &str), Vec<&CodeFile>> {
    let mut sets: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for entry in &code.entries {
        let pattern = without_gpu_names(&entry.pattern.to_string()).into_owned();
        for file in code.files_of(entry).filter(|file| has_code(file)) {
            if let Some(set) = file.set() {
                sets.entry((pattern.clone(), set)).or_default().push(file);
            }
        }
    }
    sets
}

fn test_set(set: &str, files: &[&CodeFile], arch: &TargetId) -> Result<(), String> {
    if files.iter().flat_map(|file| needed(file)).any(|bundle| bundle.object_for(arch).is_some()) {
        return Ok(());
    }
    let targets = text::list(files.iter().flat_map(|file| file.targets()).collect::<BTreeSet<_>>());
    let wanted = format!("to have code that HIP would load on {arch}");
    Err(match files {
        [file] => format!("expected {} {wanted}, but it has only {targets}", file.path),
        _ => format!(
            "expected some of the {} code objects in {set}/ {wanted}, but they are only for {targets}",
            files.len(),
            set = if set.is_empty() { "." } else { set }
        ),
    })
}

fn test(code: &Code, archs: &[TargetId]) -> Finding {
    if let Some(entry) = code.entries.iter().find(|entry| !code.files_of(entry).any(has_code)) {
        return Err(format!("expected GPU code in {}, but there is none", entry.pattern));
    }
    let sets = sets(code);
    for arch in archs {
        code.files.iter().try_for_each(|file| test_library(file, arch))?;
        sets.iter().try_for_each(|((_, set), files)| test_set(set, files, arch))?;
    }
    let read = code.files.iter().filter(|file| !file.bundles.is_empty()).map(|it| &it.path);
    let mut seen = format!("there is code for {} in {}", text::list(archs), text::list(read));
    let unread = text::list(code.files.iter().filter(|it| it.unread.is_some()).map(|it| &it.path));
    if !unread.is_empty() {
        seen += &format!("; there may be more, which it cannot read, in {unread}");
    }
    Ok(seen)
}

/// An entry whose files we could not open is not known to lack code.
fn require_opened(code: &Code) -> Result<(), Fault> {
    let empty = code.entries.iter().filter(|entry| !code.files_of(entry).any(has_code));
    match empty
        .flat_map(|entry| code.files_of(entry))
        .find_map(|it| Some((it, it.unread.as_ref()?)))
    {
        Some((file, why)) => Err(Fault::unproved(format!(
            "{}: {why}; have the gate unpack or link it, and name the result",
            file.path
        ))),
        None => Ok(()),
    }
}

pub fn judge(evidence: &Evidence, expect: &CodeExpect) -> Judged {
    let code = evidence.code(expect)?;
    require_opened(code)?;
    let archs = archs(evidence.job, expect);
    let controls = archs.iter().map(|arch| {
        Control::new(format!("the code for {arch} removed"), move || {
            let mut code = code.clone();
            for bundle in code.files.iter_mut().flat_map(|file| &mut file.bundles) {
                bundle.objects.retain(|object| object.target.fit_for(arch).is_none());
            }
            Ok(code)
        })
    });
    Ok(with_scope_of_controls(prove(code, |code| test(code, &archs), controls)))
}
