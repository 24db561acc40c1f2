//! Recognises a CMake project that has tests for ctest, and the settings that build them.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::project::{Project, name_of};

const LISTS: &str = "CMakeLists.txt";

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).unwrap()
}

static COMMENT: LazyLock<Regex> = LazyLock::new(|| regex(r"(?m)#.*$"));
static ENABLES_TESTS: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?i)\benable_testing\s*\(|\binclude\s*\(\s*(ctest|rocmtest)\s*\)"));
static ADDS_TEST: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?i)(add_tests?|_discover_tests)\s*\("));
/// Such as `BUILD_TEST`, `BUILD_CLIENTS_TESTS` or `FOO_ENABLE_TESTING`, as an option or a condition.
static TEST_SWITCH: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?i:\b(?:option|if))\s*\(\s*((?:\w+_)?(?:BUILD|ENABLE|WITH)_(?:CLIENTS_|UNIT_)?TEST(?:S|ING)?)\b",
    )
});
/// An indented call may depend on an option, so it does not count.
static COMPILES_HIP_ITSELF: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?m)^(?i:enable_language|project)\s*\([^)]*\bHIP\b|(?i:set)\s*\(\s*CMAKE_CXX_COMPILER\s",
    )
});

static OPTIONAL_PROGRAM: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?i:add_executable)\s*\([^)]*\bEXCLUDE_FROM_ALL\b"));
static USES_GIT: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?i)find_(package|program)\s*\(\s*git|COMMAND\s+git\b"));

pub struct CMake {
    pub build_folder: &'static str,
    /// Otherwise ctest finds no test from the top of the build.
    pub enables_tests_at_top: bool,
    /// Whether it has programs that are built only when they are asked for.
    pub has_optional_programs: bool,
    /// Each as `NAME=VALUE`.
    pub settings: Vec<String>,
    /// The variables through which it is told the GPU's architecture.
    pub arch_variables: Vec<&'static str>,
    pub needs_git: bool,
}

impl CMake {
    pub fn find(project: &Project) -> Option<Self> {
        if !project.has(LISTS) {
            return None;
        }
        let code = |file: &str| COMMENT.replace_all(&project.text(file), "").into_owned();
        let mut files = project.own_files();
        files.retain(|file| name_of(file) == LISTS || file.ends_with(".cmake"));

        let all: String = files.iter().map(|file| code(file)).collect();
        if !ENABLES_TESTS.is_match(&all) || !ADDS_TEST.is_match(&all) {
            return None;
        }
        let top = code(LISTS);
        let switches = TEST_SWITCH.captures_iter(&top).map(|found| format!("{}=ON", &found[1]));
        let mut settings = Vec::from_iter(switches.collect::<BTreeSet<_>>());
        if all.contains("hip::device") && !COMPILES_HIP_ITSELF.is_match(&top) {
            settings.push("CMAKE_CXX_COMPILER=hipcc".into());
        }
        // pytest looks for tests in neither.
        let build_folder =
            if project.has_file_or_folder("build") { ".probegate-build" } else { "build" };
        let variables = ["GPU_TARGETS", "AMDGPU_TARGETS", "CMAKE_HIP_ARCHITECTURES"];
        let is_used = |name: &&str| regex(&format!(r"\b{name}\b")).is_match(&all);
        let arch_variables = variables.into_iter().filter(is_used).collect();
        let needs_git = project.is_clone() && USES_GIT.is_match(&all);
        Some(Self {
            build_folder,
            enables_tests_at_top: ENABLES_TESTS.is_match(&top),
            has_optional_programs: OPTIONAL_PROGRAM.is_match(&all),
            settings,
            arch_variables,
            needs_git,
        })
    }
}
