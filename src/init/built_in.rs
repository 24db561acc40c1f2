//! The suites, containers and probes that are built into the program.

use std::path::{Path, PathBuf};

use include_dir::{Dir, DirEntry, include_dir};

const SUITES: [(&str, &str); 3] = [
    ("probegate.yaml", include_str!("../../probegate.yaml")),
    ("conformance.yaml", include_str!("../../conformance.yaml")),
    ("prerelease.yaml", include_str!("../../prerelease.yaml")),
];
static FOLDERS: [(&str, Dir); 2] = [
    ("containers", include_dir!("$CARGO_MANIFEST_DIR/containers")),
    ("probes", include_dir!("$CARGO_MANIFEST_DIR/probes")),
];

/// Each file's path beneath `root`, and its bytes.
pub fn files(root: &Path) -> Vec<(PathBuf, &'static [u8])> {
    let mut files = SUITES.map(|(name, text)| (root.join(name), text.as_bytes())).to_vec();
    for (name, folder) in &FOLDERS {
        collect(&root.join(name), folder, &mut files);
    }
    files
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
