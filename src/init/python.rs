//! Recognises a project that pytest tests, and works out how pip would install it.

use super::project::{Project, depth, name_of};

const METADATA: [&str; 3] = ["pyproject.toml", "setup.py", "setup.cfg"];
const PYTEST_SETTINGS: [&str; 6] =
    ["pytest.ini", ".pytest.ini", "pytest.toml", "pyproject.toml", "setup.cfg", "tox.ini"];
const TEST_FOLDERS: [&str; 2] = ["tests", "test"];
/// Where one of these is false, the project is an application that cannot be installed.
const IS_PACKAGE: [&str; 3] =
    ["tool.uv.package", "tool.poetry.package-mode", "tool.pdm.distribution"];
const VERSION_FROM_GIT: [&str; 5] =
    ["setuptools_scm", "setuptools-scm", "hatch-vcs", "versioneer", "versioningit"];

pub struct Python {
    /// pip's arguments, apart from pytest itself.
    pub install: Vec<String>,
    pub needs_git: bool,
}

fn is_test(file: &str) -> bool {
    let name = name_of(file);
    name.ends_with("_test.py") || (name.starts_with("test_") && name.ends_with(".py"))
}

impl Python {
    pub fn find(project: &Project) -> Option<Self> {
        if !uses_pytest(project) {
            return None;
        }
        let metadata = METADATA.map(|file| project.text(file)).concat();
        let mentions = |words: &[&str]| words.iter().any(|word| metadata.contains(word));
        let has_metadata = project.has("setup.py")
            || project.text("setup.cfg").contains("[metadata]")
            || ["project.name", "tool.poetry"].iter().any(|key| project.setting(key).is_some());
        let is_false = |key: &&str| project.setting(key) == Some(&toml::Value::Boolean(false));
        let is_package = has_metadata && !IS_PACKAGE.iter().any(is_false);
        let install = if is_package {
            editable_install(project)
        } else if project.has("requirements.txt") {
            vec!["-r".into(), "requirements.txt".into()]
        } else {
            Vec::new()
        };
        Some(Self {
            install,
            needs_git: is_package && mentions(&VERSION_FROM_GIT) && project.is_clone(),
        })
    }
}

fn uses_pytest(project: &Project) -> bool {
    let mut tests = project.own_files();
    tests.retain(|file| is_test(file) && project.text(file).contains("def test"));
    let settings = PYTEST_SETTINGS.map(|file| project.text(file)).concat();
    let has_tests = |folder: &&str| tests.iter().any(|it| it.split('/').next() == Some(folder));

    // A C++ project may have a test of some script, deep down, which is not its test suite.
    let is_used = settings.contains("pytest")
        || project.has("conftest.py")
        || TEST_FOLDERS.iter().any(has_tests)
        || tests.iter().any(|file| depth(file) == 0);
    is_used && !tests.is_empty()
}

fn editable_install(project: &Project) -> Vec<String> {
    let has_extra = |name: &&str| {
        let packages = project.setting(&format!("project.optional-dependencies.{name}"));
        packages.is_some_and(|it| *name != "dev" || it.to_string().contains("pytest"))
    };
    let extra = ["test", "tests", "testing", "dev"].into_iter().find(has_extra);
    let mut arguments = vec!["-e".into(), extra.map_or(".".into(), |name| format!(".[{name}]"))];
    // An isolated build would fetch PyTorch for CUDA, or have none.
    let requires = project.setting("build-system.requires").map(ToString::to_string);
    let setup = project.text("setup.py");
    if requires.is_some_and(|it| it.contains("torch"))
        || ["import torch", "from torch"].iter().any(|it| setup.contains(it))
    {
        arguments.insert(0, "--no-build-isolation".into());
    }
    arguments
}
