//! Each suite of `examples/`, unchanged, on a miniature of its project.

use crate::support::images::PYTHON;
use crate::support::{Project, captures, has, repo};

const PYPROJECT: &str = "[build-system]\nrequires = ['setuptools']\nbuild-backend = 'setuptools.build_meta'\n\
                         [tool.ruff]\ninclude = ['*_bench/**/*.py', 'aiter/**/*.py', '*tests/**/*.py']\n\
                         [tool.ruff.lint]\nselect = ['F']\n[project]\nname = 'miniature'\nversion = '1'\n";

fn example(name: &str) -> Project {
    let project = Project::new();
    project.sh(&format!("cp '{}'/* .", repo("examples").join(name).display()));
    project
}

fn add_package(project: &Project, name: &str) {
    project
        .write("pyproject.toml", format!("{PYPROJECT}[tool.setuptools]\npackages = ['{name}']\n"));
    project.write(format!("{name}/__init__.py"), "def add(a, b):\n    return a + b\n");
}

#[test]
fn every_example_loads() {
    for (name, job) in [
        ("flashinfer-bench", "rocm/tests"),
        ("aiter", "rocm+gfx950/ops+op_tests_test_a.py"),
        ("liger-kernel", "rocm/convergence"),
        ("vllm", "rocm/lora+3"),
        ("rocprim", "hip-7.2/test"),
    ] {
        let project = example(name);
        project.write("op_tests/test_a.py", "");
        project.probegate("plan").exits(0).says(job);
    }
}

#[test]
#[ignore = "needs Docker, and Python with setuptools, pytest and ruff"]
fn the_flashinfer_bench_suite_passes_until_the_package_is_broken() {
    let project = example("flashinfer-bench");
    project.machine(&[("gfx942", 2)]);
    add_package(&project, "flashinfer_bench");
    project.write(
        "docker/rocm/Dockerfile",
        format!("FROM {}\nARG ROCM_ARCH\nENV ARCH=$ROCM_ARCH", *PYTHON),
    );
    project.write(
        "docker/rocm/validate_p0.py",
        "import flashinfer_bench\nprint(f'{flashinfer_bench.add(4, 4)}/8 checks passed')\n",
    );
    // A real report, of a real trace whose range has that project's name.
    let matmul = captures("profiler/7.x/matmul-hip").display().to_string();
    project.sh(&format!(
        "cp -R '{matmul}' ../t; sed -i s/probe_region/flashinfer_bench_profile/ ../t/*/*marker*.csv"
    ));
    project.write(
        "report.txt",
        project.probegate("trace ../t --region flashinfer_bench_profile").exits(0).stdout,
    );
    project.write(
        "docker/rocm/validate_rocprof.py",
        "print('=' * 72)\nprint('rocprofv3 agent profiler')\nprint(open('report.txt').read())\n",
    );
    let sums = "import pytest\nimport flashinfer_bench\n@pytest.mark.parametrize('n', range(20))\n\
                def test_add(n):\n    assert flashinfer_bench.add(n, 1) == n + 1\n";
    project.write("tests/compile/test_add.py", sums);
    let flaky =
        "import itertools\ntries = itertools.count()\ndef test_flaky():\n    assert next(tries)\n";
    project.write("tests/agent/test_agent.py", flaky);
    project.write("tests/integration/test_aiter_generator.py", "def test_it():\n    pass\n");

    project.run("").exits(0).says("(1 flaky)").has(
        "rocm/ruff/canary.tests/canary.py",
        "pass",
        "rejected",
    );

    project.edit("flashinfer_bench/__init__.py", "a + b", "a * b");
    project.run("--only rocm/validate").exits(1).has(
        "rocm/validate/output",
        "fail workload",
        "8/8",
    );
}

#[test]
#[ignore = "needs Docker, and Python with setuptools and ruff"]
fn the_aiter_suite_passes_on_both_architectures_until_a_result_is_wrong() {
    let project = example("aiter");
    add_package(&project, "aiter");
    project.write("requirements.txt", "pytest\n");
    let script = "import os, sys, aiter\nopen('run.log', 'w').write(os.environ['GPU_ARCHS'])\nprint(aiter.add(1, 2), sys.argv)\n";
    for file in [
        "test_gemm",
        "test_moe",
        "multigpu_tests/test_custom_allreduce",
        "multigpu_tests/bench_mega_moe_v2",
    ] {
        project.write(format!("op_tests/{file}.py"), script);
    }
    project.write("aiter/known_finding.py", "import os\n");
    project.write("op_tests/test_for_pytest.py", "def test_it():\n    pass\n");
    // The image has no index, so this pip installs only the project.
    project.write("../image/pip", "#!/bin/sh\n[ $2 = -r ] || exec python3 -m pip \"$@\"\n");
    project.write("../image/Dockerfile", format!("FROM {}\nCOPY torchrun pip /bin/\n", *PYTHON));
    project.write("../image/torchrun", "#!/bin/sh\nshift 2; exec python3 \"$@\"\n");
    let image =
        project.sh("chmod +x ../image/*; DOCKER_BUILDKIT=0 docker build -q ../image 2>/dev/null");

    for arch in ["gfx942", "gfx950"] {
        project.machine(&[(arch, 8)]);
        project
            .run_to(
                &format!("../{arch}"),
                &format!("run --arch {arch} --no-cache --set IMAGE={image}"),
            )
            .exits(0);
    }
    let merged = project.run_to("../all", "merge ../gfx942 ../gfx950").exits(0);
    merged.has("rocm+gfx950/mega-moe+8192+uniform/exit", "pass", "");
    assert_eq!(project.read("../all/rocm+gfx942/ops+op_tests_test_moe.py/files/run.log"), "gfx942");
    assert!(!project.dir.join("../all/rocm+gfx942/mega-moe+512+uniform").exists());
    has(&project.read("../all/rocm+gfx942/ops+op_tests_test_for_pytest.py/stdout.log"), "1 passed");

    let mismatch = r"print('[checkAllclose atol=0.01 rtol=0.01 \033[31mfailed!\033[0m]')";
    project.write("op_tests/test_gemm.py", mismatch);
    let run = project.run(&format!("--arch gfx950 --no-cache --set IMAGE={image} --only */ops"));
    assert_eq!(run.exits(1).red(), ["rocm+gfx950/ops+op_tests_test_gemm.py/output"]);
}

const VLLM: &str = "#!/bin/python3
import http.server, sys, urllib.request
if sys.argv[1] == 'serve':
    open(f'/hf/{sys.argv[2]}')
    open('health', 'w')
    http.server.test(http.server.SimpleHTTPRequestHandler, port=8000, bind='127.0.0.1')
answers = [urllib.request.urlopen('http://127.0.0.1:8000/health').status for _ in range(32)]
print('Successful requests:    ', answers.count(200))
print('Output token throughput (tok/s): 1500.25')
";

const SHARDS: &str = "
def pytest_addoption(parser):
    parser.addoption('--shard-id', type=int)
    parser.addoption('--num-shards', type=int)
def pytest_collection_modifyitems(config, items):
    items[:] = items[config.option.shard_id::config.option.num_shards]
";

#[test]
#[ignore = "needs Docker, and Python with pytest"]
fn the_vllm_suite_passes_unless_its_model_is_missing() {
    let mut project = example("vllm");
    project.machine(&[("gfx942", 2)]);
    project.write("cli.py", VLLM);
    project.write(
        "docker/Dockerfile.rocm",
        "ARG BASE_IMAGE\nARG CI_BASE_IMAGE\nFROM $BASE_IMAGE AS build\nCOPY cli.py /\n\
         FROM $CI_BASE_IMAGE AS test\nRUN --mount=type=bind,from=build,target=/built cp /built/cli.py /bin/vllm && chmod +x /bin/vllm\n\
         FROM test AS final\nRUN false\n",
    );
    project.write("tests/conftest.py", SHARDS);
    project.write(
        "tests/lora/test_lora.py",
        "import pytest\n@pytest.mark.parametrize('n', range(4))\ndef test_it(n):\n    pass\n",
    );
    project.write("../models/tiny", "");
    project.set("HF_CACHE", "../models");
    project.set("HF_TOKEN", "hf_not_a_real_token");
    let base = format!("--set BASE_IMAGE={0} --set CI_BASE_IMAGE={0}", *PYTHON);

    let run = project.run(&format!("{base} --set MODEL=tiny")).exits(0);
    run.has("rocm/lora+2/junit", "pass", "1 passed").has(
        "rocm/serving/metric.tokens",
        "pass",
        "1500.25",
    );
    has(&project.read("out/rocm/serving/files/tests/server.log"), "GET /health");

    let run = project.run(&format!("{base} --set MODEL=absent --only rocm/serving")).exits(1);
    run.says("No such file or directory: '/hf/absent'");
}
