//! The job that probegate is for, from end to end: two images are built, a probe has its GEMM inside
//! a range and its random numbers outside, and the real ruff rejects its canaries.

use serde_json::json;

use crate::support::images::RUFF;
use crate::support::{MI300X, Project, lacks};

#[test]
#[ignore = "needs Docker and ruff"]
fn real_rocblas_is_green_with_no_warning_until_its_gemm_leaves_the_range() {
    let project = Project::new();
    project.machine(&MI300X);
    project.write("image/Dockerfile", format!("FROM {}\nARG ROCM\nENV ROCM_PATH=$ROCM\n", *RUFF));
    project.write("probes/matmul.py", "print(1)\n");
    let target = |rocm: &str, path: &str, line: &str| json!({ "rocm": rocm, "build": { "context": "image", "args": { "ROCM": path } }, "env": { "LINE": line } });
    let suite = json!({
        "version": 1,
        "gpu": { "arch": "gfx942" },
        "targets": {
            "rocm-6.4": target("6.4", "/opt/rocm-6.4", "6.4"),
            "rocm-7.2": target("7.2", "/opt/rocm", "7.x"),
        },
        "probes": { "matmul": {
            "run": ["ls", "probes/matmul.py"],
            "env": { "EMULATED": "libraries/rocblas-matmul" },
            "region": "probe_region",
            "expect": { "dispatches": 1, "kernels": {
                "gemm": { "match": "Cijk_", "inside": 1 },
                "randn": { "match": "rocrand", "inside": 0, "outside": 1 },
            } },
        } },
        "gates": { "ruff": {
            "run": ["ruff", "check", ".", "--no-fix", "--no-cache"],
            "canaries": { "canary.py": "import os\n", "probes/canary.py": "import os\n" },
        } },
    });
    project.write("probegate.yaml", suite.to_string());
    let green = project.run("").exits(0).has("rocm-6.4/matmul/scoped", "pass", "1 of 3");
    lacks(&green.said(), "warning");
    lacks(&green.said(), "untraced");
    assert_eq!(
        green.check("rocm-7.2/matmul/trace")["control"],
        "failed, as it must, with the first dispatch dropped; and with an untraced process added to HIP's logs"
    );
    project.edit("probegate.yaml", "rocblas-matmul", "rocblas-moved");
    project.run("--only '*/matmul'").exits(1).has(
        "rocm-7.2/matmul/kernel.gemm",
        "fail workload",
        "saw 0",
    );
}
