//! Finds which paths of the source a target's `prepare` depends on, by its `inputs`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::backend::workspace::tree::beneath;
use crate::source::{Form, Snapshot, locate};
use crate::suite::Glob;

#[derive(Clone)]
pub enum Inputs {
    /// Any file may be one, so `prepare` runs every time.
    Undeclared,
    /// As that, for this reason, although they are declared.
    Unknown(String),
    /// The paths that the globs cover, and those that the links among them lead to.
    Known(BTreeSet<PathBuf>),
}

impl Inputs {
    pub fn find(snapshot: &Snapshot, globs: Option<&[Glob]>) -> Self {
        let Some(globs) = globs else { return Self::Undeclared };
        let mut waiting = Vec::new();
        for glob in globs {
            let before = waiting.len();
            let folder = glob.first_folder();
            let candidates = beneath(&snapshot.items, &folder).map(|(path, _)| path);
            waiting.extend(candidates.filter(|path| glob.covers(path)));
            // It may be a misspelling of a file that does matter.
            if waiting.len() == before {
                return Self::Unknown(format!(
                    "`{glob}` in its `inputs` matches no file that jobs get; fix or remove that pattern"
                ));
            }
        }
        let target_of = |path: &Path| match &snapshot.items.get(path)?.form {
            Form::Link(target) => Some(target.as_path()),
            _ => None,
        };
        let mut found = BTreeSet::new();
        let mut followed = BTreeSet::new();
        while let Some(path) = waiting.pop() {
            if !found.insert(path.clone()) || target_of(path).is_none() {
                continue;
            }
            let inside = locate(&path.join("file"), target_of);
            let Some(real) = inside.as_deref().and_then(Path::parent) else {
                return Self::Unknown(format!(
                    "its input {} is a link that leads out of the source; copy those files in",
                    path.display()
                ));
            };
            if followed.insert(real.to_owned()) {
                waiting.extend(beneath(&snapshot.items, real).map(|(path, _)| path));
            }
        }
        Self::Known(found)
    }

    pub fn contains(&self, path: &Path) -> bool {
        match self {
            Self::Known(paths) => paths.contains(path),
            Self::Undeclared | Self::Unknown(_) => true,
        }
    }
}
