//! `probegate bisect`, which finds the first image or value on which a check fails.

use serde_json::{Value, json};

use crate::contract::case::{Backend, Case};
use crate::support::{MI300X, Outcome, Place, Project, Registry, Timed, has, utf8, wait_for};

const GATE: &str = "night=$1
. ./first.sh
if [ $night -lt ${FIRST_BAD:-5} ]; then echo ok; else echo wrong; fi";

/// A gate whose output is `ok` before night 5. `script` runs first, and can read `$night`.
fn nightly(script: &str) -> Project {
    let mut project = Project::plain(
        "vars: { NIGHT: '0' }
gates:
  g:
    run: [sh, gate.sh, '${{ vars.NIGHT }}']
    expect: { output: { matches: [ok] } }",
    );
    project.write("first.sh", script);
    project.write("gate.sh", GATE);
    let aside = utf8(&project.aside).to_owned();
    project.set("ASIDE", &aside);
    project
}

fn bisect(project: &Project, id: &str) -> Outcome {
    project.probegate(&format!("bisect {id} --var NIGHT 1 2 3 4 5 6 7 8 9 --format json"))
}

/// The last good candidate, the first bad one, and those that were skipped.
fn answer(found: &Value) -> Value {
    json!([found["last_good"], found["first_bad"], found["skipped"]])
}

#[test]
fn a_search_confirms_its_answer_and_keeps_every_run() {
    let project = nightly("");
    let found = bisect(&project, "t/g/output").exits(0).json();
    assert_eq!(answer(&found), json!(["4", "5", []]));
    let steps = found["steps"].as_array().unwrap();
    let tried: String = steps.iter().map(|step| step["candidate"].as_str().unwrap()).collect();
    assert!(tried.starts_with("19") && tried.len() <= 11, "{tried}");
    assert!(found["confidence"].as_f64().unwrap() >= 0.995);
    assert_eq!(found["failure_rates"], json!({ "good": 0.0, "bad": 1.0 }));
    let run = format!("probegate-out-bisect/{}", steps[1]["run"].as_str().unwrap());
    project.probegate(&format!("replay {run}")).exits(1);
    assert_eq!(found["compare"]["checks"][0]["id"], "t/g/output");
    assert_eq!(found["trials"]["first_bad"], json!({ "good": 0, "bad": 4, "skipped": 0 }));
}

#[test]
fn a_new_search_moves_the_earlier_one_aside() {
    let project = nightly("");
    bisect(&project, "t/g/output").exits(0);
    project.probegate("bisect t/g --var NIGHT 4 5").exits(0);
    has(&project.sh("ls probegate-out-bisect.earlier/1"), "02-9");
}

#[test]
fn candidates_can_come_from_a_file() {
    let project = nightly("");
    project.write("nights.txt", "\u{feff}# April\r\n4\r\n\r\n 5 # suspect\r\n");
    project
        .probegate("bisect t/g --var NIGHT --from nights.txt")
        .exits(0)
        .says("last good: 4\nfirst bad: 5")
        .says("worse     t/g/output");
    has(&project.read("probegate-out-bisect/01-4/summary.md"), "source: 4 files");
}

#[test]
fn a_crash_before_the_regression_is_skipped() {
    let crashes = nightly("[ $night != 3 ] || exit 9");
    assert_eq!(answer(&bisect(&crashes, "t/g/output").exits(0).json()), json!(["4", "5", ["3"]]));
}

#[test]
fn another_failing_check_counts_only_if_the_whole_job_is_named() {
    let other_check = nightly("[ $night -lt 3 ] || echo >>first.sh");
    assert_eq!(answer(&bisect(&other_check, "t/g/output").exits(0).json()), json!(["4", "5", []]));
    assert_eq!(answer(&bisect(&other_check, "t/g").exits(0).json()), json!(["2", "3", []]));
}

#[test]
fn a_crash_can_itself_be_the_regression() {
    let crash_is_the_regression = nightly("[ $night -lt 5 ] || exit 9");
    assert_eq!(
        answer(&bisect(&crash_is_the_regression, "t/g/output").exits(0).json()),
        json!(["4", "5", []])
    );
}

#[test]
fn a_candidate_is_skipped_if_its_prepare_or_its_runner_fails() {
    let project = nightly("[ $night != 3 ] || { echo 'HW Exception by GPU node-1' >&2; exit 1; }");
    project.machine(&MI300X);
    project.set_key("targets/t/prepare/run", json!(["test", "${{ vars.NIGHT }}", "!=", "9"]));
    project.set_key("gates/g/gpu/arch", "gfx942");
    let found =
        project.probegate("bisect t/g --var NIGHT 1 2 3 4 5 9 --format json").exits(0).json();
    assert_eq!(answer(&found), json!(["4", "5", ["3", "9"]]));
    let found =
        project.probegate("bisect t/setup/prepare --var NIGHT 1 2 9 --format json").exits(0).json();
    assert_eq!(answer(&found), json!(["2", "9", []]));
}

#[test]
fn no_candidate_is_named_if_skips_leave_several() {
    let project = nightly("[ $night != 5 ] || exit 9");
    let found = bisect(&project, "t/g/output").exits(4).json();
    assert_eq!(answer(&found), json!(["4", null, ["5"]]));
    assert_eq!(found["suspects"], json!(["5", "6"]));
}

#[test]
fn no_candidate_is_named_if_the_ends_agree() {
    let project = nightly("");
    for ends in ["1 2 3", "6 7 8", "8 2 1"] {
        project
            .probegate(&format!("bisect t/g --var NIGHT {ends}"))
            .exits(4)
            .says("the ends do not differ");
    }
}

#[test]
fn it_goes_on_after_an_interruption() {
    let project = nightly(
        "echo $night >>$ASIDE/log; if [ $night = 3 ] && mkdir $ASIDE/once; then sleep 60; fi",
    );
    let child = project.spawn("bisect t/g/output --var NIGHT 1 2 3 4 5 6 7 8 9");
    wait_for("the fourth run", || project.aside.join("once").exists());
    project.sh(&format!("kill -INT {}", child.id()));
    Outcome::new(child.wait_with_output().unwrap(), None)
        .exits(130)
        .says("the same command goes on");
    project.write("new.txt", "");
    let found = bisect(&project, "t/g/output").exits(0).says("going on after 3 runs").json();
    has(&found["notes"].to_string(), "the source changed");
    assert_eq!(answer(&found), json!(["4", "5", []]));
    assert_eq!(project.read("../aside/log").replace('\n', ""), "19533454545");
}

#[test]
fn an_unfinished_search_is_not_taken_up_by_another_question() {
    let project = nightly("");
    bisect(&project, "t/g/output").exits(0);
    project.edit("probegate-out-bisect/bisect.json", "\"finished\": true", "\"finished\": false");
    project.set_key("gates/g/env/FIRST_BAD", 7);
    assert_eq!(answer(&bisect(&project, "t/g/output").exits(0).json()), json!(["6", "7", []]));
    project.write("first.sh", "[ $night -lt 2 ] || { echo wrong; exit; }");
    assert_eq!(bisect(&project, "t/g/output").exits(0).json()["first_bad"], "2");
}

#[test]
fn a_target_needs_its_architecture_only_if_it_has_several() {
    let project = nightly("");
    project.set_key("gpu/arch", json!(["gfx942"]));
    project.set_key("gates/other", json!({ "run": ["false"], "unproven": "why" }));
    assert_eq!(bisect(&project, "t/g").exits(0).json()["first_bad"], "5");
    project.set_key("gpu/arch", json!(["gfx942", "gfx950"]));
    bisect(&project, "t/g").exits(2).says("has no job `t/g`");
    assert_eq!(
        bisect(&project, "t+gfx950/g").exits(0).json()["compare"]["checks"][0]["id"],
        "t+gfx950/g/output"
    );
}

#[test]
fn a_search_for_a_slowdown_skips_a_run_that_has_no_time() {
    let project = Timed::on(Place::Host).with("vars/TIME", 1).gemm_time("t", "${{ vars.TIME }}");
    let found = project.probegate("bisect t/p/speed --var TIME -- -9 1 2").exits(0);
    found.says("last good: 1\nfirst bad: 2").says("skipped -9").says("200 us -> 300 us");
}

#[test]
fn bad_input_is_refused_before_anything_runs() {
    let project = nightly("");
    for (arguments, problem) in [
        ("t/g --var NIGHT 1", "two candidates or more"),
        ("t/g --var NIGHT 1 2 1", "is there twice"),
        ("t/g --var NIGTH 1 2", "did you mean"),
        ("t/h a b", "has no job `t/h`"),
        ("t/g/outptu a b", "has no check `outptu`"),
        ("g a b", "names no job"),
        ("t/g --from missing.txt", "missing.txt"),
        ("t/g 'a b' c", "no image's name"),
        ("t/g a b --out .", "is not empty"),
    ] {
        project.probegate(&format!("bisect {arguments}")).exits(2).says(problem);
    }
    assert_eq!(project.sh("ls"), "first.sh\ngate.sh\nprobegate.yaml");
}

#[test]
#[ignore = "needs Docker and docker-registry"]
fn a_search_of_a_registry_gets_past_a_missing_and_a_flaky_image() {
    let mut project = Project::new();
    let registry = Registry::start(&mut project);
    project.sh("mkdir ../aside/state");
    project.write(
        "probegate.yaml",
        "version: 1
targets: { t: { image: unused, container: { mounts: ['../aside/state:/state'] } } }
gates:
  g: { run: [sh, gate.sh], unproven: why }",
    );
    // A flaky image fails only the first time.
    let gate = "grep -q good /nightly || { grep -q flaky /nightly && ! mkdir /state/failed; }";
    project.write("gate.sh", gate);
    let names: Vec<_> =
        (0..7).map(|night| format!("{}/nightly:{night}", registry.address)).collect();
    let mut newest_id = String::new();
    for (night, text) in
        ["good", "good", "gap", "flaky", "good", "bad", "bad"].into_iter().enumerate()
    {
        if text != "gap" {
            newest_id = registry.push(&project, &format!("nightly:{night}"), text);
        }
    }
    project.sh(&format!("docker rmi {}", [1, 3, 4, 5, 6].map(|night| &*names[night]).join(" ")));

    let found = project
        .probegate(&format!("bisect t/g/exit {} --drop-images --format json", names.join(" ")))
        .exits(0)
        .json();
    assert_eq!(answer(&found), json!([names[4], names[5], [names[2]]]));
    has(&found["notes"].to_string(), &format!("both passed and failed on {}", names[3]));
    assert_eq!(found["steps"][1]["image_id"], newest_id);
    assert_eq!(
        project.sh(&format!("docker images --format '{{{{.Tag}}}}' {}/nightly", registry.address)),
        "0"
    );
    project.sh(&format!("docker rmi {}", names[0]));
}

#[test]
fn a_good_candidate_that_fails_twice_by_chance_is_not_named() {
    let project =
        nightly("[ $night != 3 ] || { echo >>$ASIDE/3; [ $(wc -l <$ASIDE/3) -gt 2 ] || exit 0; }");
    let ran = project.probegate("bisect t/g/output --var NIGHT 1 2 3 4 5 6 7 8 9").exits(0);
    ran.says("last good: 4\nfirst bad: 5\n");
}

#[test]
fn a_bug_that_shows_half_of_the_time_leads_to_a_bundle_that_fails_for_its_reader() {
    // Every second run of a candidate hides the bug.
    let project = nightly("if mkdir $ASIDE/$night; then night=0; else rmdir $ASIDE/$night; fi");
    let ran = project.probegate("bisect t/g/output --var NIGHT 3 4 5 6").exits(0);
    let ran = ran.says("first bad: 5\n99.").says("confidence; good candidates failed in 0 of");
    let ran = ran.says("trials, the first bad one is").says("both passed and failed on 5");
    let command = ran.stdout.lines().last().unwrap().trim();
    project.probegate(command.strip_prefix("probegate ").unwrap()).exits(0);
    project.sh("tar -xzf probegate-out-bisect/bug-report.tar.gz -C ..; rm -rf ../aside/5");
    let report = project.read("../bug-report/REPORT.md");
    has(&report, "- Last good: NIGHT=4\n- First bad: NIGHT=5\n- It fails: in ");
    let script = |side| {
        let output = project.program("sh").args(["../bug-report/run.sh", side]).output().unwrap();
        Outcome::new(output, None)
    };
    script("bad").exits(1).says("try 2 of");
    script("good").exits(0).says("no failure in");
}

#[test]
fn an_xfail_does_not_invert_the_answer() {
    let project = nightly("");
    project.set_key("gates/g/xfail/output", "some nightly broke it");
    assert_eq!(answer(&bisect(&project, "t/g/output").exits(0).json()), json!(["4", "5", []]));
    // In a whole job, the excused check is not the regression, whether it passes or fails.
    project.write("first.sh", "[ $night -lt 7 ] || exit 9");
    assert_eq!(answer(&bisect(&project, "t/g").exits(0).json()), json!(["6", "7", []]));
}

#[test]
#[ignore = "needs pytest"]
fn a_misspelt_test_stops_the_search_after_the_two_ends() {
    let project = nightly("pytest -q -p no:cacheprovider --junitxml r.xml");
    project.set_key("gates/g/expect/junit/path", "r.xml");
    project.write("test_a.py", "def test_gemm(): pass\n");
    bisect(&project, "t/g/junit.test_a.test_gem").exits(2).says("junit.test_a.test_gemm");
    assert_eq!(project.sh("ls -d probegate-out-bisect/*/ | wc -l"), "2");
}

#[test]
fn a_host_candidate_shares_its_prepare_until_another_has_run() {
    let mut project =
        nightly("night=$(cat $ASIDE/installed); [ $night = $(cat build/night) ] || exit");
    project.set("XDG_CACHE_HOME", &format!("{}/caches", project.aside.display()));
    let prepare = "echo $0 | tee $ASIDE/installed >>$ASIDE/prepared; test -f build/night || echo $0 >build/night";
    project.set_key("targets/t/prepare/run", json!(["sh", "-c", prepare, "${{ vars.NIGHT }}"]));
    project.set_key("targets/t/caches/build", "build");
    let found = project.probegate("bisect t/g --var NIGHT 4 5 --format json").exits(0).json();
    let steps = found["steps"].as_array().unwrap();
    assert_eq!(steps.len(), 6);
    let mut turns: Vec<_> = steps.iter().map(|step| step["candidate"].as_str().unwrap()).collect();
    turns.dedup();
    assert_eq!(Vec::from_iter(project.read("../aside/prepared").lines()), turns);
    assert_eq!(project.sh("ls ../aside/caches/probegate"), "");
}

#[test]
#[ignore = "needs Docker"]
fn a_containers_candidate_is_prepared_once() {
    let mut case = Case::small(Backend::Engine);
    case.suite["vars"] = json!({ "NIGHT": "0" });
    case.target()["env"] = json!({ "NIGHT": "${{ vars.NIGHT }}" });
    case.prepare("echo $NIGHT >night");
    case.gate("g", "test $(cat night) = 4");
    let search = case.start("bisect t/g --var NIGHT 4 5 --out ../search");
    Outcome::new(search.wait_with_output().unwrap(), None).exits(0);
    assert_eq!(case.sh("grep -l reused_from ../search/*/t/setup/job.json | wc -l"), "4");
}

#[test]
fn a_pair_that_ran_on_different_sources_proves_nothing() {
    let project = nightly("echo $night >>$(cat $ASIDE/place)/edited");
    project.write("../aside/place", project.dir.to_str().unwrap());
    bisect(&project, "t/g/output").exits(4).says("the source changed");
}
