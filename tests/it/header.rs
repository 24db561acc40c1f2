//! A gate's `header` check, which reads the first line of a kernel report.

use crate::support::Project;

#[test]
fn scope_words_in_a_reports_body_do_not_count() {
    let scoped = "rocprofv3 kernel profile (region 'r' (2 of 3), 2 kernel dispatch(es), sorted by duration):";
    let project =
        Project::plain("gates: { g: { run: [cat, report], expect: { header: { region: r } } } }");
    project.write("report", format!("\n{scoped}\n    ALL kernels\n"));
    project.run("").exits(0);
    project.write("report", format!("rocprofv3 kernel profile (ALL kernels, 3 kernel dispatch(es), sorted by duration):\n{scoped}\n"));
    project.run("").exits(1).has(
        "t/g/header",
        "fail workload",
        "saw: rocprofv3 kernel profile (ALL kernels",
    );
}

#[test]
fn a_header_is_found_after_a_banner_and_never_in_a_body() {
    let project = Project::built_in();
    let report = |flags: &str| {
        project.probegate(&format!("trace probes/recorded/rocm-7.2/matmul {flags}")).stdout
    };
    let scoped = report("--region probe_region");
    let unscoped = report("--region other");
    let body = unscoped.split_once('\n').unwrap().1;
    let gate = "gates: { g: { run: [cat, said], expect: { header: { region: probe_region } } } }";
    for (said, code) in
        [(scoped.clone(), 0), (format!("{unscoped}{scoped}"), 1), (format!("{body}{scoped}"), 1)]
    {
        let project = Project::plain(gate);
        project.write("said", format!("=====\nrocprofv3 agent profiler\n\n{said}RESULT: PASS\n"));
        project.run("").exits(code);
    }
}
