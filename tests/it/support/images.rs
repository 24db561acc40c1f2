//! Test images, made from this machine's packages, since there may be no registry.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use super::{captures, repo, sh};

/// A root with the stand-in profiler, the captures that it replays, and two ROCm version files.
pub static STAND_IN: LazyLock<PathBuf> = LazyLock::new(|| {
    let (script, captures) = (repo("tests/it/support/rocprofv3"), captures(""));
    let (script, captures) = (script.display(), captures.display());
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let root = scratch.join(format!(
        "stand-in-{}",
        sh(scratch, &format!("(cat '{script}'; ls -R '{captures}') | cksum | tr -d ' '"))
    ));
    let draft = tempfile::tempdir_in(scratch).unwrap();
    sh(
        draft.path(),
        &format!(
            "mkdir -p bin tmp opt/rocm/.info opt/rocm-6.4/.info etc && cp '{script}' bin
        echo 7.2.0 >opt/rocm/.info/version && echo 6.4.1-83 >opt/rocm-6.4/.info/version
        cp -R '{captures}' captures && chmod -R u+w,a+rX . && chmod 1777 tmp"
        ),
    );
    // It fails if another test process got there first, which is as good.
    let _ = std::fs::rename(draft.path(), &root);
    root
});

/// Imports busybox, the stand-in and whatever `more` adds, under a tag that follows from them.
fn import(name: &str, more: &str) -> String {
    let root = tempfile::tempdir().unwrap();
    sh(root.path(), &format!(
        "cp -Rp '{}'/. . && cp \"$(command -v busybox)\" bin && chmod 755 .
        for applet in $(bin/busybox --list); do [ -e bin/$applet ] || ln -s busybox bin/$applet; done
        {more}
        tag=probegate-test-{name}:$(find . -type f | sort | xargs cat | cksum | tr -d ' ')
        docker image inspect $tag >/dev/null 2>&1 || tar -c . | docker import -c 'ENV PATH=/bin' - $tag >/dev/null
        echo $tag",
        STAND_IN.display()
    ))
}

/// Needs Debian's busybox-static.
pub static ROCM: LazyLock<String> = LazyLock::new(|| import("rocm", ""));

/// Holds the real ruff that is on the PATH.
pub static RUFF: LazyLock<String> = LazyLock::new(|| {
    import(
        "ruff",
        "cp \"$(command -v ruff)\" bin && ldd bin/ruff | grep -o '/[^ ]*' | xargs -r cp -L --parents -t .",
    )
});
