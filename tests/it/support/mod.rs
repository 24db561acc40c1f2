//! What the tests and the benchmarks share.

pub mod generate;
pub mod images;
mod junit;
mod machine;
mod outcome;
mod probe;
mod project;
mod registry;
pub mod running;
pub mod screen;
mod suite;
mod timed;
pub mod traces;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

pub use machine::{MI210, MI300X};
pub use outcome::Outcome;
pub use probe::Probe;
pub use project::{Place, Project};
pub use registry::Registry;
pub use timed::Timed;

pub const BIN: &str = env!("CARGO_BIN_EXE_probegate");

pub fn repo(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// What the real profiler wrote.
pub fn captures(path: &str) -> PathBuf {
    repo("tests/captures").join(path)
}

/// Other people's captures and host dumps, which lie beside the checkout.
pub fn shared(path: &str) -> PathBuf {
    let root = std::env::var_os("PROBEGATE_SHARED").map_or(repo("../shared"), PathBuf::from);
    assert!(root.is_dir(), "{} is missing", root.display());
    root.join(path)
}

/// The text of a `run.json` that a test has changed, with the digest that makes it valid again.
pub fn resealed(mut run: serde_json::Value) -> String {
    run.as_object_mut().unwrap().remove("digest");
    run.sort_all_objects();
    let digest = <sha2::Sha256 as sha2::Digest>::digest(run.to_string());
    run["digest"] = digest.iter().map(|byte| format!("{byte:02x}")).collect::<String>().into();
    run.to_string()
}

pub fn utf8(path: &Path) -> &str {
    path.to_str().unwrap()
}

/// Runs a script that must succeed, and returns its stdout.
pub fn sh(folder: &Path, script: &str) -> String {
    let output = Command::new("sh").args(["-ec", script]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}

/// The limit only keeps a broken test from hanging.
#[track_caller]
pub fn wait_for(what: &str, mut done: impl FnMut() -> bool) {
    let began = Instant::now();
    while !done() {
        assert!(began.elapsed() < Duration::from_secs(120), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

#[track_caller]
pub fn has(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "no `{wanted}` in:\n{text}");
}

#[track_caller]
pub fn lacks(text: &str, unwanted: &str) {
    assert!(!text.contains(unwanted), "`{unwanted}` is in:\n{text}");
}
