//! Editing a file of a real Python project, and running one of its tests again.

use crate::support::Project;
use crate::{goal, medians_of, once, show};

const SUITE: &str = "version: 1
targets:
  t:
    image: IMAGE
    prepare:
      run: [python3, -m, pip, install, --no-deps, --no-build-isolation, -e, .]
      env: { SETUPTOOLS_SCM_PRETEND_VERSION: 0.0.0 }
      inputs: [pyproject.toml]
gates:
  tests: { run: [python3, -m, pytest, -q, --junitxml, report.xml], expect: { junit: { path: report.xml } } }
  nothing: { run: ['true'], unproven: a benchmark }
";

/// It needs a checkout, an image with that project's dependencies, and the id of one of its tests.
pub fn rerun() {
    let names = ["PROBEGATE_BENCH_CHECKOUT", "PROBEGATE_BENCH_IMAGE", "PROBEGATE_BENCH_TEST"];
    let [Ok(checkout), Ok(image), Ok(test)] = names.map(std::env::var) else {
        return println!("  NOT RUN: set {}", names.join(", "));
    };
    let project = Project::new();
    project.sh(&format!("git clone -q '{checkout}' . && git clone -q . ../mounted"));
    project.write("probegate.yaml", SUITE.replace("IMAGE", &image));
    let mount = format!("-v {}/../mounted:/workspace -w /workspace", project.dir.display());
    let prepared = project.sh(&format!(
        "docker run --cidfile ../id {mount} -e SETUPTOOLS_SCM_PRETEND_VERSION=0.0.0 {image} \
            python3 -m pip install -q --no-deps --no-build-isolation -e . >&2
        docker commit $(cat ../id); docker rm $(cat ../id) >/dev/null"
    ));
    let lines = [
        format!("$P run --out ../out --only t/tests -- {test}"),
        format!(
            "docker run --rm {mount} {prepared} python3 -m pytest -q --junitxml report.xml {test}"
        ),
        "$P run --out ../out --only t/nothing".into(),
        format!("docker run --rm {mount} {prepared} true"),
    ];
    show("the first run, with prepare", once(&project, &lines[0], 0).0);
    once(&project, &lines[1], 0);

    let file = test.split("::").next().unwrap();
    let [ours, bare, ours_idle, bare_idle] = medians_of(7, |index| {
        project.sh(&format!("echo '# an edit' | tee -a {file} >>../mounted/{file}"));
        once(&project, &lines[index], 0).0
    });
    show("an edit and one test", ours);
    show("the same with docker run -v", bare);
    goal("their ratio", ours.seconds / bare.seconds, 1.2);
    show("a gate that does nothing", ours_idle);
    goal("seconds that it adds to docker run -v", ours_idle.seconds - bare_idle.seconds, 0.6);
    project.sh(&format!("docker rmi {prepared}"));
    project.probegate("clean --caches");
}
