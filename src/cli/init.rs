//! `probegate init` writes out the suites, containers and probes that are built into the program.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use include_dir::{Dir, DirEntry, include_dir};

use super::print;
use super::status::Exit;
use crate::outcome::exit;
use crate::text;

const FILES: [(&str, &str); 3] = [
    ("probegate.yaml", include_str!("../../probegate.yaml")),
    ("conformance.yaml", include_str!("../../conformance.yaml")),
    ("prerelease.yaml", include_str!("../../prerelease.yaml")),
];
static FOLDERS: [(&str, Dir); 2] = [
    ("containers", include_dir!("$CARGO_MANIFEST_DIR/containers")),
    ("probes", include_dir!("$CARGO_MANIFEST_DIR/probes")),
];

/// Write the built-in suites, with their containers, probes and recordings
#[derive(clap::Args)]
#[command(after_help = "Example:\n  probegate init ci/gpu")]
pub struct Args {
    /// Where to write them; no file is overwritten
    #[arg(default_value = ".")]
    dir: PathBuf,
}

fn collect(root: &Path, folder: &'static Dir, files: &mut Vec<(PathBuf, &'static [u8])>) {
    for entry in folder.entries() {
        match entry {
            DirEntry::File(file) => files.push((root.join(file.path()), file.contents())),
            // Running the probes or their linter in a checkout leaves these beside them.
            DirEntry::Dir(inner)
                if inner.path().ends_with("__pycache__")
                    || inner.path().ends_with(".ruff_cache") => {}
            DirEntry::Dir(inner) => collect(root, inner, files),
        }
    }
}

impl Args {
    pub fn run(self) -> Exit {
        let mut files: Vec<_> =
            FILES.iter().map(|(name, text)| (self.dir.join(name), text.as_bytes())).collect();
        for (name, folder) in &FOLDERS {
            collect(&self.dir.join(name), folder, &mut files);
        }
        let taken =
            files.iter().map(|(path, _)| path).filter(|path| path.symlink_metadata().is_ok());
        let taken = text::list(taken.map(|path| path.display()));
        ensure!(
            taken.is_empty(),
            "these files are already there, so nothing was written: {taken}; choose another folder"
        );
        for (path, bytes) in &files {
            let written = path
                .parent()
                .map_or(Ok(()), std::fs::create_dir_all)
                .and_then(|()| std::fs::write(path, bytes));
            written.with_context(|| format!("cannot write {}", path.display()))?;
        }
        let suite = text::quote(&files[0].0.display().to_string());
        print::text(&format!(
            "wrote {} files\n  on any machine:     probegate run {suite} --recorded\n  on a gfx942 runner: probegate run {suite}",
            files.len()
        ))?;
        Ok(exit::OK)
    }
}
