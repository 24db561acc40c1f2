//! Checks the rules of a suite that its types cannot express, such as those that involve several
//! keys. `load` calls it once the suite is expanded, and gets every problem.

mod at;
mod baseline;
mod new_run;

use std::cell::RefCell;

pub use at::check_env_name;
use at::{At, NO_ARCH};

use super::expect::{GateExpect, MetricExpect, OutputExpect, ProbeExpect};
use super::model::{Common, Container, Gate, Probe, Suite, Target};
use super::names::{Map, is_word};
use super::typed::Problem;
use super::{SuiteFile, TextPattern};

/// Names that a run folder or a check id already uses.
const RESERVED_TARGETS: [&str; 7] =
    ["probegate", "debug.log", "junit.xml", "run.json", "summary.md", "report.html", "suite.yaml"];

const NO_CODE_ARCHS: &str = "say which GPUs the code must be for, as in `archs: [gfx942]`";

#[derive(Clone, Copy, PartialEq)]
pub enum Rules {
    /// Only those that every stored suite meets too.
    Stored,
    NewRun,
}

/// Whether a `gpu.arch` elsewhere in the suite would fix this problem.
pub fn asks_for_an_arch(problem: &Problem) -> bool {
    [NO_ARCH, NO_CODE_ARCHS].contains(&problem.message.as_str())
}

pub fn problems(file: &SuiteFile, rules: Rules) -> Vec<Problem> {
    let problems = RefCell::default();
    for (index, variant) in file.variants.iter().enumerate() {
        let root = At { file, variant, path: Vec::new(), problems: &problems };
        let targets: Vec<_> =
            file.targets.iter().filter(|(_, target)| target.lineage.variant == index).collect();
        top(&root, &variant.suite);
        for (name, own) in &targets {
            let at = root.key("targets").named(name);
            at.require(
                !RESERVED_TARGETS.contains(&name.as_str()),
                "this name is reserved; choose another",
            );
            target(&at, &variant.suite.targets[*name]);
            let gpu = own.prepare.as_ref().and_then(|prepare| prepare.gpu.as_ref());
            at.key("prepare").key("gpu").has_arch(gpu, own);
        }
        probes(&root, &targets);
        gates(&root, &targets);
        if rules == Rules::NewRun {
            new_run::suite(&root);
        }
    }
    problems.into_inner()
}

fn top<'a>(root: &At<'a>, suite: &'a Suite) {
    let problem = "this release reads version 1; write `version: 1`, or upgrade probegate";
    root.key("version").require(suite.version == 1, problem);
    root.gpu(Some(&suite.gpu));
    root.env(&suite.env);
    root.key("targets").require(!suite.targets.is_empty(), "add a target with build, image or host")
}

/// Checks the keys that every job has, and enters the job.
fn job<'a>(root: &At<'a>, section: &'a str, name: &'a str, common: &'a Common) -> At<'a> {
    let at = root.job(section, name, common.gpu.as_ref());
    at.command(&common.run);
    at.env(&common.env);
    at.excuses(common.skip.as_ref(), &common.xfail);
    at.placement(common.targets.as_deref(), &common.tags, common.gpu.as_ref());
    at
}

fn probes(root: &At, targets: &[(&String, &Target)]) {
    for (name, own) in &root.variant.suite.probes {
        let at = job(root, "probes", name, &own.common);
        let listed = own.common.targets.as_deref();
        for (name, target) in targets.iter().filter(|(name, it)| it.is_among(name, listed)) {
            let has_gpu = target.need(own.common.gpu.as_ref().or(target.gpu.as_ref())).is_some();
            at.require(has_gpu || own.on(name, target).common.skip.is_some(), NO_ARCH);
        }
        probe(&at, own);
        baseline::of_probe(&at, own);
        probe_expect(&at.key("expect"), own, &own.expect);
        at.exceptions(&own.per_target, listed, |at, expect| probe_expect(&at, own, expect));
    }
}

fn gates(root: &At, targets: &[(&String, &Target)]) {
    let suite = &root.variant.suite;
    for (name, own) in &suite.gates {
        let at = job(root, "gates", name, &own.common);
        at.require(!suite.probes.contains_key(name), "a probe has this name too; rename one");
        at.key("unproven").reason(own.unproven.as_ref());
        let listed = own.common.targets.as_deref();
        flaky(&at, own);
        baseline::of_gate(&at, own);
        gate_expect(&at.key("expect"), &own.expect);
        at.exceptions(&own.per_target, listed, |at, expect| gate_expect(&at, expect));
        for (name, target) in targets.iter().filter(|(name, it)| it.is_among(name, listed)) {
            let gate = own.on(name, target);
            if gate.common.skip.is_none() {
                at.key("gpu").has_arch(own.common.gpu.as_ref(), target);
                let arch =
                    own.common.gpu.as_ref().and_then(|gpu| gpu.arch.as_deref()).or(target.arch());
                let has_archs =
                    gate.expect.code.as_ref().is_none_or(|it| it.archs.is_some() || arch.is_some());
                at.key("expect").key("code").require(has_archs, NO_CODE_ARCHS);
            }
            let is_skipped_here = gate.common.skip != own.common.skip;
            let has_arrays = gate.common.baseline.as_ref().is_some_and(|it| !it.arrays.is_empty());
            let is_proved = !gate.canaries.is_empty()
                || gate.unproven.is_some()
                || has_arrays
                || reads_output(&gate.expect);
            let problem = "nothing shows that this gate can fail; give it `canaries`, a check on its \
                           output under `expect`, or `unproven: REASON`";
            at.require(is_proved || is_skipped_here, problem);
        }
    }
}

fn flaky<'a>(at: &At<'a>, gate: &'a Gate) {
    for (pattern, reason) in &gate.flaky {
        let at = at.key("flaky").key(pattern);
        at.reason(Some(reason));
        at.require(gate.expect.junit.is_some(), "`flaky` names test cases, so add `expect.junit`");
        let problem = "name test cases as the reports do, such as junit.tests.test_gemm.*";
        at.require(pattern.starts_with("junit.") || pattern.starts_with('*'), problem);
    }
}

fn target<'a>(at: &At<'a>, target: &'a Target) {
    let origins = [target.build.is_some(), target.image.is_some(), target.host];
    let one = origins.iter().filter(|&&given| given).count() == 1;
    at.require(one, "a target has exactly one of `build`, `image` and `host: true`");
    let is_image = |image: &String| !image.is_empty() && !image.starts_with('-');
    at.key("image").require(target.image.as_ref().is_none_or(is_image), "name an image");
    let is_version = |v: &String| v.split('.').all(|part| part.parse::<u32>().is_ok());
    at.key("rocm")
        .require(target.rocm.as_ref().is_none_or(is_version), "write a version such as 7.2");
    at.env(&target.env);
    at.gpu(target.gpu.as_ref());
    if let Some(prepare) = &target.prepare {
        let at = at.key("prepare");
        at.command(&prepare.run);
        at.env(&prepare.env);
        at.gpu(prepare.gpu.as_ref());
        let is_optional = prepare.gpu.as_ref().is_some_and(|gpu| gpu.optional);
        at.key("gpu").require(!is_optional, "`prepare` is never skipped; remove `optional`");
    }
    let is_program = |program: &String| !program.is_empty() && !program.starts_with('-');
    let problem = "`wrap` must start with a program, as in [rocjitsu, --config, gfx942.json, --]";
    at.key("wrap").require(target.wrap.first().is_none_or(is_program), problem);
    for name in target.caches.keys() {
        at.key("caches").named(name);
    }

    let at = at.key("container");
    let container = &target.container;
    at.require(
        !target.host || *container == Container::default(),
        "a host target has no container; remove this",
    );

    let is_gpu = |device: &String| device.starts_with("/dev/dri") || device.starts_with("/dev/kfd");
    let problem = "GPUs are passed for you, and only the job's own; ask for them with `gpu`";
    at.key("devices").require(!container.devices.iter().any(is_gpu), problem)
}

fn probe(at: &At, probe: &Probe) {
    at.key("accept_lost").reason(probe.accept_lost.as_ref());
    let both = probe.region.is_some() && probe.region_regex.is_some();
    at.key("region_regex").require(!both, "give `region` or `region_regex`, not both");
    at.key("region")
        .require(probe.region.as_deref() != Some(""), "name a range, or remove `region`");
    at.key("all_inside").require(probe.has_region() || !probe.all_inside, NO_REGION);
    if let Some(report) = &probe.report {
        at.key("report").command(&report.run);
        at.key("report").require(probe.has_region(), NO_REGION);
    }
    let passes = probe.counters.as_ref().map(|counters| counters.pmc.each());
    if let Some(passes) = passes {
        let fine = !passes.is_empty()
            && passes.iter().all(|p| !p.is_empty() && p.iter().all(|name| is_word(name)));
        at.key("counters").key("pmc").require(fine, "list counter names, such as [SQ_WAVES]");
        let problem =
            "rocprofv3 has one kernel filter for both; give `counters` a probe of its own";
        at.key("thread_trace").require(probe.thread_trace.is_none(), problem);
    }
    let several = passes.is_some_and(|passes| passes.len() > 1);
    at.key("attach")
        .require(probe.attach.is_none() || !several, "attach allows one pass of counters")
}

fn metrics<'a>(at: &At<'a>, metrics: &'a Map<MetricExpect>) {
    for (name, MetricExpect { regex, min, max }) in metrics {
        let at = at.key("metrics").named(name);
        let problem =
            "this pattern has no group; put ( ) round the number, as in 'throughput: ([0-9.]+)'";
        at.key("regex").require(regex.0.captures_len() > 1, problem);
        at.require(
            min.iter().chain(max).all(|bound| bound.is_finite()),
            "a bound must be a finite number",
        );
        at.require(
            min.zip(*max).is_none_or(|(min, max)| min <= max),
            "min is above max; swap them",
        );
    }
}

const NO_REGION: &str = "this needs a region; add `region`, or remove it";

fn probe_expect<'a>(at: &At<'a>, probe: &Probe, expect: &'a ProbeExpect) {
    at.key("ranges").require(probe.has_region() || expect.ranges.is_none(), NO_REGION);
    for (name, kernel) in &expect.kernels {
        let at = at.key("kernels").named(name);
        let is_bounded = kernel.bounds_a_count() || kernel.median.is_some();
        at.require(
            is_bounded != kernel.absent.is_some(),
            "give `inside` or `outside` counts or other bounds, or else `absent`",
        );
        let is_range = kernel.median.is_none_or(|median| median.min != median.max);
        at.key("median").require(is_range, "no time is exact; write a range, such as { max: 2ms }");
        let is_example = !matches!(kernel.absent.as_deref(), Some("true" | "false"));
        at.key("absent")
            .require(is_example, "`absent` takes an example of the name that must never run");
        at.key("outside").require(probe.has_region() || kernel.outside.is_none(), NO_REGION);
    }
    metrics(at, &expect.metrics);
    output(at, expect.output.as_ref());
    let collected: Vec<_> = probe.counters.iter().flat_map(|c| c.pmc.each().concat()).collect();
    expect.counters.keys().for_each(|name| {
        let problem = format!("`{name}` is not collected; add it to `counters: {{ pmc: [...] }}`");
        at.key("counters").key(name).require(collected.contains(name), problem)
    })
}

fn reads_output(expect: &GateExpect) -> bool {
    let GateExpect { junit, header, output, flags, files, metrics, code } = expect;
    junit.is_some()
        || header.is_some()
        || output.is_some()
        || flags.is_some()
        || files.is_some()
        || code.is_some()
        || !metrics.is_empty()
}

fn output(at: &At, output: Option<&OutputExpect>) {
    let Some(output) = output else { return };
    let at = at.key("output");
    let lists_any = output.matches.len() + output.lacks.len() > 0;
    at.require(lists_any, "list some text under `matches` or `lacks`");
    let bare =
        |sought: &TextPattern| matches!(sought, TextPattern::Regex(own) if own.example.is_none());
    let problem = "a regex under `lacks` needs an `example` that it finds, to show that it can";
    at.key("lacks").require(!output.lacks.iter().any(bare), problem)
}

fn gate_expect<'a>(at: &At<'a>, expect: &'a GateExpect) {
    metrics(at, &expect.metrics);
    output(at, expect.output.as_ref());
    if let Some(code) = &expect.code {
        let at = at.key("code");
        at.key("files").require(!code.files.is_empty(), "list a file");
        let has_archs = code.archs.as_ref().is_none_or(|archs| !archs.is_empty());
        at.key("archs").require(has_archs, "list an architecture, or remove `archs`");
        for name in code.kernels.keys() {
            at.key("kernels").named(name);
        }
    }
    if let Some(flags) = &expect.flags {
        let all = [&flags.has[..], &flags.lacks].concat();
        let fine = !all.is_empty() && all.iter().all(|flag| flag.starts_with('-'));
        at.key("flags").require(fine, "list flags under `has` or `lacks`, each with its dashes");
    }
    at.key("files")
        .require(expect.files.as_ref().is_none_or(|files| !files.is_empty()), "list a file")
}
