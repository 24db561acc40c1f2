//! Applies the command line's choices to a suite: `--image`, `--only`, the tags and any extra
//! arguments. `Plan::new` calls it.

use anyhow::{Context, bail};

use crate::id::JobId;
use crate::store::Selection;
use crate::suite::{Job, Map, SuiteFile, Target};
use crate::text;

/// The suite's targets, after `--image`.
pub fn targets(file: &SuiteFile, selection: &Selection) -> anyhow::Result<Map<Target>> {
    let mut targets = file.targets.clone();
    // In order, so that a name with its architecture comes after the name alone.
    for (name, image) in &selection.images {
        if file.targets_called(name).next().is_none() {
            let hint = file.suggest_target(name);
            bail!("--image names the target `{name}`, which {} lacks; {hint}", file.path.display());
        }
        for (whole, _) in file.targets_called(name) {
            let target = &mut targets[whole];
            target.image = Some(image.clone());
            target.build = None;
            target.host = false;
        }
    }
    Ok(targets)
}

/// The job's id, with and without its target's architecture and its matrix's values.
fn spellings(job: &Job) -> impl Iterator<Item = JobId> {
    let ids = [&job.id, &job.declared];
    ids.into_iter().flat_map(move |on| ids.map(|called| JobId::new(on.target(), called.name())))
}

pub struct Filtered {
    pub jobs: Vec<Job>,
    /// The message for a glob of `--only` that matches no job, which is probably a typo.
    pub unmatched_glob: Option<String>,
}

/// Keeps the selected jobs.
pub fn filter(
    file: &SuiteFile,
    mut jobs: Vec<Job>,
    selection: &Selection,
) -> anyhow::Result<Filtered> {
    let globs = selection.only.iter().map(|glob| Ok(globset::Glob::new(glob)?.compile_matcher()));
    let globs: Vec<_> =
        globs.collect::<anyhow::Result<_>>().context("--only takes a glob such as 'rocm-7.2/*'")?;
    let matches = |glob: &globset::GlobMatcher, job: &Job| {
        spellings(job).any(|id| glob.is_match(id.to_string()))
    };
    let unmatched_glob =
        globs.iter().find(|glob| !jobs.iter().any(|job| matches(glob, job))).map(|glob| {
            let ids: Vec<_> = jobs.iter().map(|job| job.id.to_string()).collect();
            let hint = text::suggest(glob.glob().glob(), ids.iter().map(String::as_str));
            format!(
                "nothing selected by --only {}, which must match a whole TARGET/JOB; {hint}",
                glob.glob()
            )
        });
    super::check_tags(&selection.tags, &jobs)?;
    let is_matched = |job: &Job| {
        let is_named = globs.is_empty() || globs.iter().any(|glob| matches(glob, job));
        is_named && selection.tags.select(&job.tags)
    };
    // A job that is run again brings its baseline, as it brings its `setup`.
    let has_arguments = !selection.arguments.is_empty();
    super::baselines::link(file, &mut jobs, |job| has_arguments || is_matched(job))?;
    jobs.retain(|job| {
        is_matched(job) && selection.jobs.as_ref().is_none_or(|ids| ids.contains(&job.id))
    });
    if has_arguments && !jobs.is_empty() {
        super::arguments::add(&mut jobs, &selection.arguments)?;
    }
    if !selection.env.is_empty() {
        jobs.iter_mut().for_each(|job| super::arguments::set_env(job, &selection.env));
    }
    Ok(Filtered { jobs, unmatched_glob })
}
