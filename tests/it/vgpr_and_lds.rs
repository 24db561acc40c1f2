//! Bounds on VGPRs and LDS, where the profiler's figure can differ from what the kernel uses.

use crate::support::{Outcome, Probe, captures, lacks};

fn run(env: &str, keys: &str, kernel: &str) -> Outcome {
    let expect = format!("expect: {{ kernels: {{ k: {{ {kernel} }} }} }}");
    Probe::with_env(env).keys(&expect).keys(keys).run()
}

#[test]
fn no_vgpr_bound_passes_below_the_compilers_own_count() {
    let compiler =
        std::fs::read_to_string(captures("emulated/live/registers/compiler.log")).unwrap();
    let kernel = regex::Regex::new(r"(?s)holdsILi(\d+).*? VGPRs: (\d+)").unwrap();
    let kernels: Vec<_> = kernel.captures_iter(&compiler).collect();
    assert_eq!(kernels.len(), 4);
    for found in kernels {
        let count: u32 = found[2].parse().unwrap();
        let at_most = |max| {
            let kernel = format!("match: 'holds<{}>', vgpr: {{ max: {max} }}", &found[1]);
            run("EMULATED: live/registers", "", &kernel)
        };
        at_most(count - 1).exits(1);
        let allocated = count.next_multiple_of(4);
        let ran = at_most(allocated).exits(0);
        assert_eq!(ran.run["jobs"][1]["measurements"]["kernel.k.vgpr"], f64::from(allocated));
    }
}

#[test]
fn a_vgpr_count_with_two_readings_must_pass_on_both_and_says_so() {
    let seen = "up to 144 (rocprofv3 says 16, which can mean either)";
    for bound in ["max: 32", "min: 100"] {
        let kernel = format!("match: 'holds<140>', vgpr: {{ {bound} }}");
        run("EMULATED: live/registers", "", &kernel).has("t/p/kernel.k", "fail workload", seen);
    }
}

#[test]
fn a_gfx950_count_may_be_half_unless_the_profiler_shows_that_it_knows_that_gpu() {
    let kernel = "match: 'holds<100>', vgpr: { max: 104 }";
    let as_gfx950 = "sed -i s/gfx942/gfx950/ */*agent_info.csv";
    let knows = format!("EMULATED: live/registers, EDIT_TRACE: '{as_gfx950}'");
    run(&knows, "", kernel).has("t/p/kernel.k", "pass", "vgpr 104");
    let no_accumulation = r#"sed -i -E "s/,(128|132),16,/,0,16,/" */*kernel_trace.csv"#;
    let older = format!("EMULATED: live/registers, EDIT_TRACE: '{as_gfx950}; {no_accumulation}'");
    run(&older, "", kernel).has("t/p/kernel.k", "fail workload", "up to 208");
}

#[test]
fn an_lds_bound_counts_what_the_launch_adds() {
    let kernel = "match: dynamic_lds, lds: { max: 1024 }";
    let ran = run("EMULATED: live/lds", "", kernel).exits(1);
    lacks(&ran.has("t/p/kernel.k", "fail workload", "saw 49152").said(), "static");
}

#[test]
fn an_lds_limit_on_a_csv_trace_is_unproved() {
    let kernel = "match: dynamic_lds, lds: { max: 1024 }";
    let ran = run("EMULATED: live/lds", "trace_format: csv", kernel).exits(4);
    ran.has("t/p/kernel.k", "error unproved", "static LDS alone");
}

#[test]
fn a_report_tool_keeps_its_csv_while_lds_is_judged_on_rocpd() {
    let tool =
        "region: probe_region, report: { run: [sh, -c, 'ls $0/*/*kernel_trace.csv', '{trace}'] }";
    let ran = run("EMULATED: live/lds", tool, "match: dynamic_lds, lds: { max: 1024 }").exits(1);
    ran.has("t/p/kernel.k", "fail workload", "saw 49152").has(
        "t/p/report",
        "fail workload",
        "kernel_trace.csv",
    );
}
