//! Turns a file into a [`SuiteFile`], by running `tree`, `expand` and `validate` in that order.

use std::io::Read;
use std::path::{Path, PathBuf};

use super::dropped::Dropped;
use super::error::SuiteError;
use super::expand::{self, Expanded};
use super::file::SuiteFile;
use super::model::Lineage;
use super::source_rules::ListSource;
use super::tree::Node;
use super::typed::Problem;
use super::validate::Rules;
use super::vars::Values;
use super::{brackets, validate};

const MAX_BYTES: u64 = 16 << 20;

/// The tree of a suite's text.
pub(super) fn tree(path: &Path, text: &str) -> Result<Node, SuiteError> {
    if let Some(at) = brackets::too_deep_at(text) {
        return Err(SuiteError::new(path, text, Some(at), "brackets nest too deeply; close them"));
    }
    Node::parse(text).map_err(|error| SuiteError::from_yaml(path, text, &error))
}

pub(super) fn folder_of(path: &Path) -> PathBuf {
    path.parent().filter(|folder| *folder != "").unwrap_or(Path::new(".")).into()
}

impl SuiteFile {
    pub fn load(path: &Path, given: &Values, list: ListSource) -> Result<Self, SuiteError> {
        let path = &if path.is_dir() { path.join("probegate.yaml") } else { path.to_owned() };
        let mut bytes = Vec::new();
        let read =
            std::fs::File::open(path).and_then(|f| f.take(MAX_BYTES + 1).read_to_end(&mut bytes));
        let problem = match read {
            Ok(size) if size as u64 > MAX_BYTES => {
                "over the limit of 16 MiB; is it a suite?".into()
            }
            Ok(_) => match crate::text::decode_strictly(&bytes) {
                Ok(text) => return Self::parse(path, text, given, list),
                Err(error) => error.to_string(),
            },
            Err(error) => format!("{error}; name a suite file, or write one with `probegate init`"),
        };
        Err(SuiteError::new(path, "", None, &problem))
    }

    pub fn parse(
        path: &Path,
        text: String,
        given: &Values,
        list: ListSource,
    ) -> Result<Self, SuiteError> {
        let load = |tree| expand::expand(tree, &folder_of(path), given, list);
        let (expanded, mut dropped) = Dropped::until_it_loads(tree(path, &text)?, load);
        let Some(expanded) = expanded else {
            return Err(SuiteError::of_all(path, &text, dropped.problems));
        };
        let file = Self::of(path, text, expanded);
        let mut problems = validate::problems(&file, Rules::NewRun);
        problems.retain(|problem| !dropped.may_have_caused(problem));
        problems.append(&mut dropped.problems);
        file.unless(problems)
    }

    pub(super) fn unless(self, problems: Vec<Problem>) -> Result<Self, SuiteError> {
        if problems.is_empty() {
            return Ok(self);
        }
        Err(SuiteError::of_all(&self.path, &self.text, problems))
    }

    /// It is not yet validated.
    pub(super) fn of(path: &Path, text: String, expanded: Expanded) -> Self {
        let Expanded { variants, targets, values, decisive_vars } = expanded;
        let completed = |(name, lineage): (String, Lineage)| {
            let target = variants[lineage.variant].suite.complete_target(&name, lineage);
            (name, target)
        };
        let targets = targets.into_iter().map(completed).collect();
        let digest = crate::text::sha256(&text).into();
        Self {
            path: path.to_owned(),
            folder: folder_of(path),
            text,
            digest,
            targets,
            values,
            decisive_vars,
            variants,
        }
    }
}
