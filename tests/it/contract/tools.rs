//! The project that `history` builds, for each build tool. It has units that each hold a number,
//! and is built into `build/`. Its test prints a line for each unit, and one for the rest.

use super::case::Case;

#[derive(Clone, Copy, PartialEq)]
pub enum Tool {
    /// A script that goes by times as make does, since the test images have only a shell.
    Shell,
    Make,
    CmakeWithNinja,
    Pip,
}

/// Like a configure step, it refuses a build folder that has moved. Like a JIT, it never asks
/// whether the toolchain has changed.
const SHELL: &str = r#"
[ -e build/where ] || pwd >build/where
pwd | cmp - build/where
toolchain=$(cat $ROCM_PATH/.info/version 2>/dev/null || true; ls /bin/ruff 2>/dev/null || true)
for unit in src/*; do
    object=build/${unit#src/}.o
    [ -e $object ] && [ ! $unit -nt $object ] || echo $unit $(cat $unit option.mk) $toolchain >$object
done
cat build/*.o >build/program
"#;

const MAKEFILE: &str = "build/program: $(patsubst src/%.c,build/%.o,$(wildcard src/*.c))
\tcc -o $@ build/*.o
build/%.o: src/%.c
\tcc -c -DOPTION=$(OPTION) -o $@ $<
include option.mk
";

const CMAKE: &str = "cmake_minimum_required(VERSION 3.20)
project(history C)
file(GLOB units CONFIGURE_DEPENDS src/*.c)
include(option.cmake)
add_compile_definitions(OPTION=${OPTION})
add_executable(program ${units})
";

const PYPROJECT: &str = r#"[project]
name = "history"
version = "1"
[tool.setuptools]
packages = ["src"]
"#;

/// setuptools builds in `build/lib`, and copies a file there only if it is newer.
const PIP: &str = "python3 -m pip install -q --no-index --no-build-isolation --no-cache-dir --upgrade --target build/site .";

impl Tool {
    pub fn chosen() -> Self {
        match std::env::var("PROBEGATE_TOOL").as_deref() {
            Ok("make") => Self::Make,
            Ok("cmake") => Self::CmakeWithNinja,
            Ok("pip") => Self::Pip,
            Ok(other) => panic!("there is no tool {other}"),
            Err(_) => Self::Shell,
        }
    }

    pub fn write_project(self, case: &Case) {
        let compile = match self {
            Self::Shell => SHELL,
            Self::Make => "make",
            Self::CmakeWithNinja => "cmake -G Ninja -B build; cmake --build build",
            Self::Pip => PIP,
        };
        case.write("compile.sh", format!("{compile}\necho \"flavour $FLAVOUR\" >build/flavour\n"));
        match self {
            Self::Shell => {}
            Self::Make => case.write("Makefile", MAKEFILE),
            Self::CmakeWithNinja => case.write("CMakeLists.txt", CMAKE),
            Self::Pip => case.write("pyproject.toml", PYPROJECT),
        }
        self.write_option(case, 0);
        if matches!(self, Self::Make | Self::CmakeWithNinja) {
            case.write("src/main.c", "int main(void) { return 0; }\n");
        }
    }

    /// No tool builds again by itself when this changes.
    pub fn write_option(self, case: &Case, number: u32) {
        case.write("option.mk", format!("OPTION={number}\n"));
        case.write("option.cmake", format!("set(OPTION {number} CACHE STRING option)\n"));
    }

    pub fn path_of(self, unit: &str) -> String {
        let ending = match self {
            Self::Shell => "txt",
            Self::Make | Self::CmakeWithNinja => "c",
            Self::Pip => "py",
        };
        format!("src/{unit}.{ending}")
    }

    pub fn unit(self, number: u32) -> String {
        match self {
            Self::Shell => format!("{number}\n"),
            Self::Make | Self::CmakeWithNinja => format!(
                "int printf(const char *, ...);\n\
                 __attribute__((constructor)) static void show(void) {{ printf(\"%s {number} %d\\n\", __FILE_NAME__, OPTION); }}\n"
            ),
            Self::Pip => format!("print(__name__, {number})\n"),
        }
    }

    pub fn test(self) -> String {
        let program = match self {
            Self::Shell => "cat build/program",
            Self::Make | Self::CmakeWithNinja => "build/program | sort",
            Self::Pip => {
                "cd build/site; for unit in src/*.py; do python3 -B -c \"import src.$(basename $unit .py)\"; done"
            }
        };
        format!("cat build/flavour; {program}")
    }
}
