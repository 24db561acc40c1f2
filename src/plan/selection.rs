//! Applies the command line's choices to a suite.

use anyhow::{Context, bail};

use crate::store::Selection;
use crate::suite::{Job, Map, SuiteFile, Target};
use crate::text;

/// The suite's targets, after `--image`.
pub fn targets(file: &SuiteFile, selection: &Selection) -> anyhow::Result<Map<Target>> {
    let mut targets = file.suite.targets.clone();
    for (name, image) in &selection.images {
        let Some(target) = targets.get_mut(name) else {
            let hint = text::suggest(name, file.suite.targets.keys().map(String::as_str));
            bail!("--image names the target `{name}`, which {} lacks; {hint}", file.path.display());
        };
        (target.image, target.build, target.host) = (Some(image.clone()), None, false);
    }
    Ok(targets)
}

/// The selected jobs, and a complaint if one of the globs matches none, as a typo would.
pub fn filter(
    mut jobs: Vec<Job>,
    selection: &Selection,
) -> anyhow::Result<(Vec<Job>, Option<String>)> {
    let globs = selection.only.iter().map(|glob| Ok(globset::Glob::new(glob)?.compile_matcher()));
    let globs: Vec<_> =
        globs.collect::<anyhow::Result<_>>().context("--only takes a glob such as 'rocm-7.2/*'")?;
    let matches = |glob: &globset::GlobMatcher, job: &Job| glob.is_match(job.id.to_string());
    let unmatched =
        globs.iter().find(|glob| !jobs.iter().any(|job| matches(glob, job))).map(|glob| {
            let ids: Vec<_> = jobs.iter().map(|job| job.id.to_string()).collect();
            let hint = text::suggest(glob.glob().glob(), ids.iter().map(String::as_str));
            format!(
                "nothing selected by --only {}, which must match a whole TARGET/JOB; {hint}",
                glob.glob()
            )
        });
    jobs.retain(|job| {
        (globs.is_empty() || globs.iter().any(|glob| matches(glob, job)))
            && selection.jobs.as_ref().is_none_or(|ids| ids.contains(&job.id))
    });
    Ok((jobs, unmatched))
}
