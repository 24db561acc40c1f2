//! Recognises a project that pytest tests, and works out how pip would install it.

use super::project::{Project, depth, name_of};

const METADATA: [&str; 3] = ["pyproject.toml", "setup.py", "setup.cfg"];
const PYTEST_SETTINGS: [&str; 6] =
    ["pytest.ini", ".pytest.ini", "pytest.toml", "pyproject.toml", "setup.cfg", "tox.ini"];
const TEST_FOLDERS: [&str; 2] = ["tests", "test"];
/// In the metadata, these show that installing compiles something.
const COMPILES: [&str; 8] = [
    "ext_modules",
    "ext-modules",
    "scikit_build",
    "scikit-build",
    "mesonpy",
    "maturin",
    "cmake",
    "cythonize",
];
const VERSION_FROM_GIT: [&str; 5] =
    ["setuptools_scm", "setuptools-scm", "hatch-vcs", "versioneer", "versioningit"];

pub struct Python {
    /// pytest's arguments. There are none if its own settings say where the tests are.
    pub test_folders: Vec<&'static str>,
    /// pip's arguments, apart from pytest itself.
    pub install: Vec<String>,
    /// The files that affect the install, or `None` if any may.
    pub inputs: Option<Vec<String>>,
    pub needs_git: bool,
}

fn is_test(file: &str) -> bool {
    let name = name_of(file);
    name.ends_with("_test.py") || (name.starts_with("test_") && name.ends_with(".py"))
}

impl Python {
    pub fn find(project: &Project) -> Option<Self> {
        let test_folders = test_folders(project)?;
        let metadata = METADATA.map(|file| project.text(file)).concat();
        let mentions = |words: &[&str]| words.iter().any(|word| metadata.contains(word));
        let is_package = project.has("setup.py")
            || project.text("setup.cfg").contains("[metadata]")
            || ["project.name", "tool.poetry"].iter().any(|key| project.setting(key).is_some());
        let install = if is_package {
            editable_install(project)
        } else if project.has("requirements.txt") {
            vec!["-r".into(), "requirements.txt".into()]
        } else {
            Vec::new()
        };
        let is_input = |file: &&str| {
            METADATA.contains(file)
                || (file.contains("requirements")
                    && file.ends_with(".txt")
                    && !file.starts_with("docs/"))
        };
        let inputs =
            project.own_files().into_iter().filter(|file| depth(file) <= 1).filter(is_input);
        Some(Self {
            test_folders,
            install,
            inputs: (!(is_package && mentions(&COMPILES)))
                .then(|| inputs.map(Into::into).collect()),
            needs_git: is_package && mentions(&VERSION_FROM_GIT) && project.is_clone(),
        })
    }
}

/// `None` if the project has no tests for pytest.
fn test_folders(project: &Project) -> Option<Vec<&'static str>> {
    let mut tests = project.own_files();
    tests.retain(|file| is_test(file) && project.text(file).contains("def test"));
    let settings = PYTEST_SETTINGS.map(|file| project.text(file)).concat();
    let has_tests = |folder: &&str| tests.iter().any(|it| it.split('/').next() == Some(folder));
    let folders: Vec<_> = TEST_FOLDERS.into_iter().filter(has_tests).collect();
    // A C++ project may have a test of some script, deep down, which is not its test suite.
    let is_used = settings.contains("pytest")
        || project.has("conftest.py")
        || !folders.is_empty()
        || tests.iter().any(|file| depth(file) == 0);
    let says_where = settings.lines().any(|line| line.trim_start().starts_with("testpaths"));
    (is_used && !tests.is_empty()).then(|| if says_where { Vec::new() } else { folders })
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
