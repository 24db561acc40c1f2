//! Test images, made from this machine's packages, since there may be no registry.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use super::{captures, repo, sh};

/// A root with the stand-in profiler, the captures that it replays, and two ROCm version files.
pub static STAND_IN: LazyLock<PathBuf> = LazyLock::new(|| {
    let script = repo("tests/it/support/rocprofv3");
    let captures = captures("");
    let script = script.display();
    let captures = captures.display();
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

/// A root with busybox and the stand-in.
fn busybox_root() -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    sh(root.path(), &format!(
        "cp -Rp '{}'/. . && cp \"$(command -v busybox)\" bin && chmod 755 .
        for applet in $(bin/busybox --list); do [ -e bin/$applet ] || ln -s busybox bin/$applet; done",
        STAND_IN.display()
    ));
    root
}

/// The contents of [`ROCM`], as a file that the real Apptainer built.
pub static SIF: LazyLock<PathBuf> = LazyLock::new(|| {
    let sif = STAND_IN.with_extension("sif");
    if !sif.exists() {
        let root = busybox_root();
        let draft = format!("{}.{}", sif.display(), std::process::id());
        let build =
            format!("apptainer --silent build '{draft}' . && mv '{draft}' '{}'", sif.display());
        sh(root.path(), &format!("mkdir -p root usr/bin && {build}"));
    }
    sif
});

/// Imports busybox, the stand-in and whatever `more` adds, under a tag that follows from them.
fn import(name: &str, more: &str) -> String {
    let root = busybox_root();
    sh(root.path(), &format!(
        "{more}
        tag=probegate-test-{name}:$(find . -type f -print0 | sort -z | xargs -0 cat | cksum | tr -d ' ')
        docker image inspect $tag >/dev/null 2>&1 || tar -c . | docker import -c 'ENV PATH=/bin' - $tag >/dev/null
        echo $tag"
    ))
}

/// Needs Debian's busybox-static.
pub static ROCM: LazyLock<String> = LazyLock::new(|| import("rocm", ""));

/// Contains the Python that is on the PATH, with its pip, setuptools, pytest and ruff. It has no
/// package index, so pip builds with what is there.
pub static PYTHON: LazyLock<String> = LazyLock::new(|| {
    let files = r#"
        ask() { python3 -c "import os, sys, sysconfig; print($1)"; }
        lib=usr/lib/$(ask '"python%d.%d" % sys.version_info[:2]')
        mkdir -p usr/bin "$lib/site-packages" root && cp "$(ask 'os.path.realpath(sys.executable)')" usr/bin/python3
        tar -C "$(ask 'sysconfig.get_path("stdlib")')" -ch --exclude=./site-packages --exclude=./test \
            --exclude='./config-*' --exclude='*.opt-?.pyc' . | tar -xC "$lib"
        tar -C "$(ask 'sysconfig.get_path("purelib")')" -c --exclude='*mypy*' --exclude='*polars*' --exclude='./numpy*' . | tar -xC "$lib/site-packages"
        cp "$(command -v ruff)" bin
        ldd usr/bin/python3 bin/ruff "$lib"/lib-dynload/*.so | grep -o '\s/[^ ]*' | sort -u | xargs cp -L --parents -t .
        ln -s ../usr/bin/python3 bin/python3
        for tool in pip pytest; do printf '#!/bin/sh\nexec python3 -m %s "$@"\n' $tool >bin/$tool; chmod +x bin/$tool; done
        printf '[global]\nno-index = true\nno-build-isolation = false\n' >etc/pip.conf
        echo root:x:0:0::/root:/bin/sh >etc/passwd"#;
    import("python", files)
});

/// Contains the real ruff that is on the PATH.
pub static RUFF: LazyLock<String> = LazyLock::new(|| {
    import(
        "ruff",
        "cp \"$(command -v ruff)\" bin && ldd bin/ruff | grep -o '/[^ ]*' | xargs -r cp -L --parents -t .",
    )
});

/// Contains the real git that is on the PATH.
pub static GIT: LazyLock<String> = LazyLock::new(|| {
    let files = r#"cp "$(command -v git)" bin && ln -s git bin/git-upload-pack
        ldd bin/git | grep -o '/[^ ]*' | xargs -r cp -L --parents -t ."#;
    import("git", files)
});
