//! The rules that a suite must meet before it runs. A stored run's suite may be older than they
//! are, so it is read without them. Every new refusal belongs here.

use super::at::At;

const SHELL_OPERATORS: [&str; 4] = ["&&", "||", "|", ">"];

pub fn suite(root: &At) {
    let suite = &root.variant.suite;
    for (name, target) in &suite.targets {
        let at = root.key("targets").key(name);
        at.require(name != "expanded-suite.json", "this name is reserved; choose another");
        if let Some(prepare) = &target.prepare {
            command(&at.key("prepare"), &prepare.run);
        }
    }
    let probes = suite.probes.iter().map(|(name, probe)| ("probes", name, &probe.common.run));
    let gates = suite.gates.iter().map(|(name, gate)| ("gates", name, &gate.common.run));
    for (section, name, run) in probes.chain(gates) {
        let at = root.key(section).key(name);
        command(&at, run);
        matrix(&at, name);
    }
}

/// What follows `&&` would never run, and the job would still pass.
fn command(at: &At, run: &[String]) {
    let Some(word) = run.iter().find(|word| SHELL_OPERATORS.contains(&word.as_str())) else {
        return;
    };
    let problem = format!(
        "no shell reads this command, so `{word}` would be passed as an argument; write [sh, -c, '...']"
    );
    at.key("run").require(false, problem)
}

/// Such jobs would be named for values that were never tested.
fn matrix(at: &At, name: &str) {
    let Some(declared) = at.variant.declared.get(name) else { return };
    let Some(key) = at.variant.unused_keys.get(declared).and_then(|keys| keys.first()) else {
        return;
    };
    let problem = format!(
        "{declared} never uses ${{{{ matrix.{key} }}}}, so it would do the same for each value; \
         use it in `run` or `env`, or remove it"
    );
    at.require(false, problem)
}
