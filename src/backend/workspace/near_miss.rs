//! Looks for why a file that a step should have written is not there, while its workspace still is.

use std::collections::BTreeMap;
use std::path::Path;

use super::Kind;
use super::changes::After;
use crate::plan::Step;
use crate::store::NearMiss;

/// By each expected path that is not a plain file. A glob's entry is shown only if it matches nothing.
pub fn near_misses(after: &After, step: &Step) -> BTreeMap<String, NearMiss> {
    let missing =
        step.outputs.files.iter().filter(|it| after.kind(Path::new(&it.0)) != Some(Kind::File));
    missing
        .filter_map(|path| Some((path.0.clone(), near_miss(after, Path::new(&path.0))?)))
        .collect()
}

fn near_miss(after: &After, expected: &Path) -> Option<NearMiss> {
    let shown = |path: &Path| path.to_string_lossy().into_owned();
    if let Some(link) = expected.ancestors().filter(|it| after.kind(it) == Some(Kind::Link)).last()
    {
        return Some(NearMiss::BehindALink(shown(link)));
    }
    // A glob is tried from any folder, and a plain path by its last name.
    let whole = expected.to_str()?;
    let pattern = globset::GlobBuilder::new(&format!("**/{whole}"))
        .literal_separator(true)
        .build()
        .ok()?
        .compile_matcher();
    let is_alike = |path: &Path| path.file_name() == expected.file_name() || pattern.is_match(path);
    let written = after.touched.iter().filter(|(_, kind)| **kind == Some(Kind::File));
    let found = written.map(|(path, _)| *path).find(|path| is_alike(path))?;
    Some(NearMiss::Elsewhere(shown(found)))
}
