//! `probegate bundle`, which packs one failure so that it can be run elsewhere.

use serde_json::json;

use crate::causes::PYTEST;
use crate::contract::case::{Backend, Case};
use crate::inventory::{build, changes, with_numpy};
use crate::support::images::ROCM;
use crate::support::{Outcome, Project, Registry, captures, has, lacks, utf8};

/// Unpacks `../failure.tar.gz` in an empty folder, and runs its script.
pub fn unpack_and_run(case: &Case, variables: &str) -> Outcome {
    case.sh("mkdir ../elsewhere; tar -xzf ../failure.tar.gz -C ../elsewhere");
    let script = format!("{variables} ../elsewhere/failure/run.sh");
    Outcome::new(case.program("sh").args(["-c", &script]).output().unwrap(), None)
}

fn a_bundle_fails_in_the_same_way_and_contains_nothing_private(backend: Backend) {
    let mut case = Case::small(backend);
    case.secret("hunter2-token");
    case.write(".env", "TOKEN=hunter2-token");
    case.write("README", "hello");
    case.prepare("echo \"it's built\" >built");
    case.gate("g", "cat built; echo $PWD $TOKEN \"$ODD\"; exit 7")["env"] =
        json!({ "ODD": "a 'b' $c" });
    case.run("").exits(1);
    case.probegate("bundle ../out t/g --out ../failure.tar.gz")
        .exits(0)
        .says("run.sh: runs the job again")
        .says("left out for holding a secret: source/.env");
    let everything = case.sh("gzip -dc ../failure.tar.gz | tr -d '\\000'");
    lacks(&everything, "hunter2");
    lacks(&everything, utf8(case.dir.parent().unwrap()));
    unpack_and_run(&case, "CI_TOKEN=mine").exits(7).says("it's built").says("mine a 'b' $c");
    has(&case.read("../elsewhere/failure/REPORT.md"), "saw exit 7");
}

#[test]
fn an_edited_source_is_refused_with_the_commit_to_check_out() {
    let mut case = Case::small(Backend::Host);
    case.gate("g", "exit 7");
    case.run("").exits(1);
    let commit = "git add -A; git -c user.name=a -c user.email=a@example.org commit -qm a; git rev-parse HEAD";
    let then = case.sh(&format!("git init -q; {commit}"));
    case.run("").exits(1);
    case.write("g.sh", "true");
    case.sh(commit);
    let refused = case.probegate("bundle ../out t/g --out ../failure.tar.gz").exits(2);
    refused.says(&format!("git checkout {then}"));
    assert!(!case.dir.join("../failure.tar.gz").exists());
}

#[test]
fn a_bundle_has_only_the_jobs_files_and_leaves_its_readers_home_alone() {
    let mut case = Case::small(Backend::Host);
    case.write("private/notes", "");
    case.write("app/prepare.sh", "rm -rf ~/models; touch build/made ~/.cache/jit/made");
    case.write("app/g.sh", "git rev-parse HEAD; test -f build/made; exit 7");
    case.prepare("");
    case.gate("g", "");
    case.cache("build", "build");
    case.cache("jit", "~/.cache/jit");
    case.suite["source"] = "app".into();
    case.suite["with_git"] = true.into();
    case.sh("cd app; git init -q; git -c user.name=a -c user.email=a@example.org commit -qm a --allow-empty");
    case.run("").exits(1).says("saw exit 7");
    // Neither this archive nor its draft may count as source.
    case.probegate("bundle ../out t/g --out app/first.tar.gz").exits(0);
    case.probegate("bundle ../out t/g --out ../failure.tar.gz").exits(0).says("no history");
    case.write("../home/models/big", "");
    unpack_and_run(&case, "HOME=$PWD/../home").exits(7);
    assert_eq!(case.sh("ls -A ../elsewhere/failure/source"), "g.sh\nprepare.sh");
    assert_eq!(case.sh("cd ../home; find . -type f"), "./models/big");
}

#[test]
fn a_failure_that_the_script_cannot_show_is_not_claimed() {
    let mut case = Case::small(Backend::Host);
    // Python has no such class.
    let expect = json!({ "output": { "lacks": [{ "regex": r"\p{Greek}", "example": "β" }] } });
    case.gate_with("g", "echo β", "expect", expect);
    case.run("").exits(1);
    let packed = case.probegate("bundle ../out t/g --out ../failure.tar.gz").exits(0);
    lacks(&packed.says("cannot show the failure of `output`").stdout, "fails if");
    unpack_and_run(&case, "").exits(0).says("cannot judge output");
    lacks(&case.read("../elsewhere/failure/REPORT.md"), "# fails");
}

#[test]
fn the_report_of_a_job_that_prepare_blocked_is_about_prepare() {
    let mut case = Case::small(Backend::Host);
    case.prepare("echo no compiler >&2; exit 3");
    case.gate("g", "true");
    case.run("").exits(1);
    case.probegate("bundle ../out t/g --good ../out --out ../failure.tar.gz")
        .exits(2)
        .says("fails in ../out too");
    case.probegate("bundle ../out t/g --out ../failure.tar.gz").exits(0);
    unpack_and_run(&case, "").exits(3);
    let report = case.read("../elsewhere/failure/REPORT.md");
    has(report.lines().next().unwrap(), "no compiler");
    has(&report, "prepares the job is:\n\n```text\nsh -e prepare.sh\n```");
}

#[test]
#[ignore = "needs Docker"]
fn a_build_that_needs_an_ignored_file_is_refused() {
    let mut case = Case::small(Backend::Engine);
    case.write(".gitignore", "dist/");
    case.write("dist/tool", "");
    case.write("Dockerfile", format!("FROM {}\nCOPY dist/* /opt/", *ROCM));
    *case.target() = json!({ "build": {} });
    case.gate("g", "exit 5");
    case.run("").exits(1);
    case.probegate("bundle ../out t/g --out ../failure.tar.gz").exits(2).says("copies dist/*");
}

#[test]
fn a_host_jobs_bundle_fails_in_the_same_way_and_contains_nothing_private() {
    a_bundle_fails_in_the_same_way_and_contains_nothing_private(Backend::Host);
}

#[test]
#[ignore = "needs Docker"]
fn a_containers_bundle_fails_in_the_same_way_and_contains_nothing_private() {
    a_bundle_fails_in_the_same_way_and_contains_nothing_private(Backend::Engine);
}

#[test]
#[ignore = "needs Docker"]
fn a_bundle_builds_its_image_and_asks_for_its_mounts() {
    let mut case = Case::small(Backend::Engine);
    case.write("docker/Dockerfile", format!("FROM {}\nARG WORD\nENV WORD=$WORD", *ROCM));
    *case.target() = json!({ "build": { "context": "docker", "args": { "WORD": "built" } } });
    case.shared_folder("data");
    case.gate("g", "echo $WORD $(ls data); exit 5");
    case.run("").exits(1);
    case.probegate("bundle ../out t/g --out ../failure.tar.gz").exits(0).says("Dockerfile");
    case.write("../mine/weights", "");
    unpack_and_run(&case, "DOCKER_BUILDKIT=0 MOUNT_1=$PWD/../mine").exits(5).says("built weights");
    lacks(&case.read("../elsewhere/failure/run.sh"), "aside");
}

#[test]
#[ignore = "needs Docker and docker-registry"]
fn a_drift_that_bisect_traced_to_a_package_is_reproduced_by_its_bundle() {
    let mut case = Case::small(Backend::Engine);
    let registry = Registry::start(case.project_mut());
    case.sh(&format!(
        "mkdir -p ../aside/context; cp '{}'/logits* ../aside/context",
        captures("arrays").display()
    ));
    let nightlies: Vec<_> =
        (1..=7).map(|night| format!("{}/nightly:{night}", registry.address)).collect();
    for (night, image) in (1..).zip(&nightlies) {
        let (numpy, logits) =
            if night < 5 { ("1.26.4", "logits") } else { ("2.0.0", "logits-drifted") };
        let lines = format!("COPY {logits}.safetensors /logits\nENV FROM={image}\n");
        build(&case, image, &(with_numpy(numpy) + &lines));
        registry.docker(&case, &format!("docker push -q {image}; docker rmi --no-prune {image}"));
    }
    case.suite["targets"]["stable"] = case.target().clone();
    case.suite["targets"]["stable"]["image"] = nightlies[0].clone().into();
    let baseline =
        json!({ "target": "stable", "arrays": { "logits": { "path": "logits", "atol": 1e-3 } } });
    case.gate_with("g", "cp /logits .", "baseline", baseline);

    let search = format!(
        "bisect t/g/array.logits {} --out ../search --format json --drop-images",
        nightlies.join(" ")
    );
    let found = Outcome::new(case.start(&search).wait_with_output().unwrap(), None).exits(0);
    let conclusion = found.json();
    assert_eq!(conclusion["first_bad"], nightlies[4]);
    let variable = format!("env FROM {} {}", nightlies[3], nightlies[4]);
    assert_eq!(changes(found), ["python numpy 1.26.4 2.0.0", &variable]);

    let command = conclusion["bundle"].as_str().unwrap().strip_prefix("probegate ").unwrap();
    case.probegate(&command.replace("search/bug-report", "failure")).exits(0);
    unpack_and_run(&case, "").exits(1).says("array.logits fails: element 14 of logits is 0.75");
    registry.docker(&case, "../elsewhere/failure/run.sh good");
    has(&case.read("../elsewhere/failure/run.sh"), "/nightly@sha256:");
    let report = case.read("../elsewhere/failure/REPORT.md");
    has(&report, "logits[1, 0, 2], is 0.75");
    has(&report, "python    t: numpy: 1.26.4 -> 2.0.0");
    has(&report, &format!("Last good: {}", nightlies[3]));
}

#[test]
#[ignore = "needs Python, zstd and c++filt"]
fn a_bundle_reads_a_kernels_registers_from_a_compressed_library() {
    let mut case = Case::small(Backend::Host);
    crate::kernels::copy_binaries(&case);
    let kernels = json!({ "k": { "match": "^spills$", "scratch": { "max": 64 } } });
    let code =
        json!({ "files": ["hip-7.2/*compressed.so"], "archs": ["gfx90a"], "kernels": kernels });
    case.gate_with("g", "true", "expect", json!({ "code": code }));
    case.run("").exits(1);
    case.probegate("bundle ../out t/g --out ../failure.tar.gz").exits(0);
    unpack_and_run(&case, "").exits(1).says("code.k fails: scratch of spills on gfx90a is ");
    case.sh("cd ../elsewhere/failure; sed -i 's/64$/6400/' checks.json; ./run.sh");
}

#[test]
#[ignore = "needs pytest"]
fn a_known_failure_does_not_make_the_good_side_fail() {
    let project = Project::plain(&format!(
        "vars: {{ N: '1' }}\ngates: {{ g: {{ {PYTEST}, env: {{ N: '${{{{ vars.N }}}}' }}, xfail: {{ junit.test_a.test_known: why, exit: why }} }} }}"
    ));
    let tests = "import os\ndef test_ok(): pass\ndef test_known(): assert 0\ndef test_new(): assert os.environ['N'] == '1'";
    project.write("test_a.py", tests);
    project.run_to("../good", "run").exits(0);
    project.run_to("../bad", "run --set N=2").exits(1);
    project.probegate("bundle ../bad t/g --good ../good --out ../b.tar.gz").exits(0);
    let said = project.sh("cd ..; tar -xzf b.tar.gz; b/run.sh good; ! b/run.sh 2>&1");
    has(&said, "junit fails: test_a.test_new failed");
}

/// Runs the suite plainly, which must pass, and then with these flags. It packs both runs.
fn pack_pair(case: &Case, flags: &str) {
    case.run("").exits(0);
    case.sh("mv ../out ../good");
    case.run(flags).exits(1);
    case.probegate("bundle ../out t/g --good ../good --out ../failure.tar.gz").exits(0);
}

#[test]
fn a_token_on_the_command_line_is_not_packed() {
    let mut case = Case::small(Backend::Host);
    case.gate("g", "echo $HF_TOKEN $MAX_TOKENS; test -z \"$HF_TOKEN\"");
    pack_pair(&case, "--env HF_TOKEN=hf_hunter2_x --env MAX_TOKENS=128");
    lacks(&case.sh("gzip -dc ../failure.tar.gz | tr -d '\\000'"), "hunter2");
    unpack_and_run(&case, "HF_TOKEN=mine").exits(1).says("mine 128");
}

#[test]
#[ignore = "needs Docker"]
fn a_moved_tag_still_gives_two_images_and_none_of_their_credentials() {
    let mut case = Case::small(Backend::Engine);
    let tag = format!("probegate-test-moved:{}", std::process::id());
    case.target()["image"] = tag.clone().into();
    case.gate("g", "test -z \"$WHEELS\"");
    case.sh(&format!("docker tag {} {tag}", *ROCM));
    case.run("").exits(0);
    case.sh("mv ../out ../good");
    let lines =
        "ENV WHEELS=https://a.example/s?token=hunter2\nLABEL source=https://ci:hunter2@a.example\n";
    build(&case, &tag, lines);
    case.run("").exits(1);
    case.probegate("bundle ../out t/g --good ../good --out ../failure.tar.gz").exits(0);
    lacks(&case.sh("gzip -dc ../failure.tar.gz | tr -d '\\000'"), "hunter2");
    unpack_and_run(&case, "").exits(1);
    case.sh(&format!("../elsewhere/failure/run.sh good; docker rmi {tag}"));
    has(&case.read("../elsewhere/failure/REPORT.md"), &format!("Last good: {tag}, id "));
}

#[test]
fn a_source_whose_executable_bit_changed_is_refused() {
    let mut case = Case::small(Backend::Host);
    case.gate("g", "test -x g.sh");
    case.run("").exits(1);
    case.sh("chmod +x g.sh");
    case.probegate("bundle ../out t/g --out ../failure.tar.gz").exits(2).says("that run's source");
}

#[test]
fn a_setting_that_a_host_job_inherited_is_named_and_repeated() {
    let mut case = Case::small(Backend::Host);
    case.gate("g", "test \"$HSA_XNACK\" != 1");
    case.run("").exits(0);
    case.sh("mv ../out ../good");
    case.project_mut().set("HSA_XNACK", "1");
    case.run("").exits(1);
    case.probegate("compare ../good ../out").says("HSA_XNACK");
    case.probegate("bundle ../out t/g --out ../failure.tar.gz").exits(0).says("runner's programs");
    unpack_and_run(&case, "env -u HSA_XNACK").exits(1);
}

fn the_script_starts_from_the_files_that_the_job_had(backend: Backend) {
    let mut case = Case::small(backend);
    case.write("patched", "one\n");
    case.prepare("echo two >>patched");
    case.gate("g", "test -z \"$(find g.sh -perm -002)\"; [ -z \"$UNDO\" ] || echo one >patched");
    pack_pair(&case, "--env UNDO=1");
    unpack_and_run(&case, "").exits(1).says("patched");
    case.sh("../elsewhere/failure/run.sh good");
}

#[test]
fn a_host_script_starts_from_the_files_that_the_job_had() {
    the_script_starts_from_the_files_that_the_job_had(Backend::Host);
}

#[test]
#[ignore = "needs Docker"]
fn a_containers_script_starts_from_the_files_that_the_job_had() {
    the_script_starts_from_the_files_that_the_job_had(Backend::Engine);
}

#[test]
fn the_script_ends_what_a_host_job_leaves_running() {
    let mut case = Case::small(Backend::Host);
    let expect = json!({ "output": { "matches": ["late"] } });
    case.gate_with("g", "(sleep 30; echo late) & echo started", "expect", expect);
    case.run("").exits(1);
    case.probegate("bundle ../out t/g --out ../failure.tar.gz").exits(0);
    unpack_and_run(&case, "").exits(1).says("output fails");
}

#[test]
#[ignore = "needs Docker"]
fn a_containers_own_user_can_write_the_scripts_caches() {
    let mut case = Case::small(Backend::Engine);
    case.target()["container"]["user"] = "1234:1234".into();
    case.cache("outside", "/ccache");
    case.cache("inside", "build");
    case.prepare("touch /ccache/a build/a");
    case.gate("g", "rm /ccache/a build/a; touch new; exit 7");
    case.run("").exits(1).says("saw exit 7");
    case.probegate("bundle ../out t/g --out ../failure.tar.gz").exits(0);
    unpack_and_run(&case, "").exits(7);
}

#[test]
#[ignore = "needs Python, zstd and c++filt"]
fn a_bundle_leaves_out_the_kernels_that_the_check_does() {
    let mut case = Case::small(Backend::Host);
    crate::kernels::copy_binaries(&case);
    let kernels = json!({ "k": { "match": ".", "except": "^spills$", "vgpr": { "max": 1 } } });
    let code =
        json!({ "files": ["hip-7.2/*compressed.so"], "archs": ["gfx90a"], "kernels": kernels });
    case.gate_with("g", "true", "expect", json!({ "code": code }));
    case.run("").exits(1);
    case.probegate("bundle ../out t/g --out ../failure.tar.gz").exits(0);
    lacks(&unpack_and_run(&case, "").exits(1).says("code.k fails").said(), "of spills");
    assert_eq!(case.json("../elsewhere/failure/checks.json")["code.k"]["except"], "^spills$");
}

#[test]
fn each_side_is_judged_by_its_own_expectations() {
    let mut case = Case::small(Backend::Host);
    case.suite["vars"] = json!({ "N": "1" });
    case.gate_with("g", "echo x >out-1", "expect", json!({ "files": ["out-${{ vars.N }}"] }));
    pack_pair(&case, "--set N=2");
    unpack_and_run(&case, "").exits(1).says("did not write out-2");
    case.sh("../elsewhere/failure/run.sh good");
    has(&case.read("../elsewhere/failure/REPORT.md"), "# passes");
}

#[test]
#[ignore = "needs Python"]
fn one_code_object_in_a_folder_is_enough_for_its_gpu() {
    // Cuts the code objects out of a real program.
    const UNBUNDLE: &str = r#"import os, struct
data = open("hip-7.2/tiny-gfx90a-gfx942", "rb").read()
data, at = data[data.index(b"__CLANG_OFFLOAD_BUNDLE__"):], 32
for _ in range(struct.unpack_from("<Q", data, 24)[0]):
    start, size, length = struct.unpack_from("<QQQ", data, at)
    at += 24 + length
    arch = data[at - length:at].decode().split("-")[-1]
    if size and arch != os.environ["WITHOUT"]:
        open(f"lib/{arch}.hsaco", "wb").write(data[start:start + size])
"#;
    let mut case = Case::small(Backend::Host);
    crate::kernels::copy_binaries(&case);
    case.write("unbundle.py", UNBUNDLE);
    case.suite["vars"] = json!({ "WITHOUT": "none" });
    case.target()["env"]["WITHOUT"] = "${{ vars.WITHOUT }}".into();
    let code = json!({ "files": ["lib"], "archs": ["gfx90a", "gfx942"] });
    case.gate_with("g", "mkdir lib; python3 unbundle.py", "expect", json!({ "code": code }));
    pack_pair(&case, "--set WITHOUT=gfx90a");
    unpack_and_run(&case, "").exits(1).says("lib/ lacks code for gfx90a");
    case.sh("../elsewhere/failure/run.sh good");
}

#[test]
fn the_script_does_not_take_a_link_for_a_file() {
    for (check, script) in [
        ("files", "echo x >real; ln -s real made"),
        ("unchanged", "echo x >made; mv kept real; ln -s real kept"),
    ] {
        let mut case = Case::small(Backend::Host);
        case.write("kept", "x");
        case.gate_with("g", script, "expect", json!({ "files": ["made"] }));
        case.run("").exits(1);
        let packed = case.probegate("bundle ../out t/g --out ../failure.tar.gz").exits(0);
        packed.says(&format!("fails if {check} does"));
        unpack_and_run(&case, "").exits(1);
    }
}

#[test]
#[ignore = "needs pytest"]
fn an_excused_failure_that_the_good_run_lacks_is_shown() {
    let project = Project::plain(&format!(
        "vars: {{ N: '1' }}\ngates: {{ g: {{ {PYTEST}, env: {{ N: '${{{{ vars.N }}}}' }}, flaky: {{ junit.test_a.test_new: why }} }} }}"
    ));
    let tests = "import os\ndef test_ok(): pass\ndef test_new(): assert os.environ['N'] == '1'";
    project.write("test_a.py", tests);
    project.run_to("../good", "run").exits(0);
    project.run_to("../bad", "run --set N=2").exits(0);
    project.probegate("bundle ../bad t/g --good ../good --out ../b.tar.gz").exits(0);
    let said = project.sh("cd ..; tar -xzf b.tar.gz; b/run.sh good; ! b/run.sh 2>&1");
    has(&said, "junit fails: test_a.test_new failed");
}

#[test]
#[ignore = "needs ctest and GoogleTest"]
fn the_script_counts_the_cases_inside_ctests_programs() {
    const SOURCE: &str = r#"#include <gtest/gtest.h>
TEST(S, Loud) { puts(std::string(2000, 'x').c_str()); }
TEST(S, Old) { ASSERT_FALSE(getenv("OLD")); }
TEST(S, New) {
    std::string how = getenv("HOW");
    ASSERT_NE(how, "BREAK");
    if (how == "SKIP") GTEST_SKIP();
    if (how == "CRASH") abort();
}
"#;
    let mut case = Case::small(Backend::Host);
    case.suite["vars"] = json!({ "HOW": "PASS" });
    case.target()["env"]["HOW"] = "${{ vars.HOW }}".into();
    case.write("s.cpp", SOURCE);
    case.write("CTestTestfile.cmake", "add_test(p ./p)");
    case.sh("g++ s.cpp -o p -lgtest -lgtest_main -pthread");
    let counted = json!({
        "run": ["ctest", "--output-junit", "r.xml"],
        "expect": { "junit": { "path": "r.xml", "min_passed": 3 } },
    });
    // Behind a script, ctest cuts the output short.
    let mut scripted = counted.clone();
    scripted["run"] = json!(["sh", "-c", "true; ctest --output-junit r.xml; exit $?"]);
    let mut excused = counted.clone();
    excused["env"] = json!({ "OLD": "1" });
    excused["xfail"] = json!({ "junit.p.S.Old": "known" });
    excused["expect"]["junit"]["min_passed"] = 1.into();
    for (gate, how, why) in [
        (&counted, "SKIP", "passed tests is 2, below 3"),
        (&scripted, "SKIP", "passed tests is 2, below 3"),
        (&excused, "BREAK", "p.S.New failed"),
        (&excused, "CRASH", "p.S.New failed"),
    ] {
        case.suite["gates"]["g"] = gate.clone();
        pack_pair(&case, &format!("--set HOW={how}"));
        unpack_and_run(&case, "").exits(1).says(why);
        case.sh("../elsewhere/failure/run.sh good");
        case.sh("cd ..; rm -rf out good elsewhere failure.tar.gz");
    }
}

#[test]
fn a_good_side_that_the_script_would_fail_is_not_said_to_pass() {
    let mut case = Case::small(Backend::Host);
    // To Python, these are not the edges of a word.
    let expect = json!({ "output": { "matches": [{ "regex": r"\<ok\>" }] } });
    case.gate_with("g", "echo ${WORD:-ok}", "expect", expect);
    pack_pair(&case, "--env WORD=no");
    unpack_and_run(&case, "").exits(1);
    let report = case.read("../elsewhere/failure/REPORT.md");
    has(&report, "cannot tell the two runs apart");
    lacks(&report, "# passes");
}
