//! Writes a bundle's `run.sh`, which prepares the job, runs it until it fails, and judges it. Its
//! reader can check it before running it. `launch` writes the commands that start each step.

use super::checks::Checks;
use super::failure::Failure;
use super::launch::{self, Launch};
use crate::bisect::{Counts, trials_like};
use crate::text::{self, quote};
use crate::warning::Warning;

/// How often each side runs, where a metric is compared with the baseline's.
const ROUNDS: usize = 5;
/// The chance that is accepted of an intermittent failure not showing in any try.
const CHANCE_OF_A_MISS: f64 = 0.001;
const MAX_TRIES: f64 = 100.0;

const FUNCTIONS: &str = r#"
# Makes the folder $1 for a sandbox, and a copy of the source beside it.
copy_source() {
    mkdir -p "$1" "$1.source/probegate/home" "$1.source/probegate/out"
    cp -Rp source "$1.source/workspace"
@GIT@}

# Whether two files have the same bytes, or are links to the same place.
same() {
    [ "$(readlink "$1")" = "$(readlink "$2")" ] || { echo "$2 differs as a link" >&2; return 1; }
    [ -L "$1" ] || cmp "$1" "$2"
}

# Runs the function $1 on the folder $2, and keeps its output and files in the folder $3.
logged() {
    mkdir "$3"
    { { ("$1" "$2" "$3") </dev/null && echo 0 >"$3/status" || echo $? >"$3/status"; } 2>&1 >&3 | tee "$3/stderr.log" >&2; } 3>&1 | tee "$3/stdout.log"
    return "$(cat "$3/status")"
}"#;

const NEW_REPOSITORY: &str = r#"    (cd "$1.source/workspace" && export GIT_CONFIG_GLOBAL=/dev/null && git init -q && git add -Af &&
        git -c user.name=bundle -c user.email=bundle@example.invalid commit -qm source)
"#;

/// How the trials of a search came out, if the run is one of them and some passed.
pub fn intermittent(failure: &Failure) -> Option<Counts> {
    trials_like(&failure.bad.stored.root).filter(|counts| counts.passed > 0 && counts.failed > 0)
}

/// How often the script runs the job, at most.
pub fn tries(failure: &Failure) -> usize {
    // The search saw only a sample, so the failure is taken to be rarer than it was there.
    let needed = |it: Counts| CHANCE_OF_A_MISS.ln() / (1.0 - 0.7 * it.failure_rate()).ln();
    intermittent(failure).map_or(1, |counts| needed(counts).min(MAX_TRIES).ceil() as usize)
}

fn function(name: &str, body: &[String]) -> String {
    format!("\n{name}() {{\n    {}\n}}", body.join("\n    "))
}

pub fn write(
    failure: &Failure,
    checks: &Checks,
    warnings: &mut Vec<Warning>,
) -> anyhow::Result<String> {
    let with_git = failure.bad.stored.suite()?.suite().with_git;
    let has_timed_out = launch::has_timed_out(&failure.bad);

    let id = text::line(&failure.bad.job.id.to_string());
    let mut lines = vec![
        "#!/bin/sh".to_owned(),
        format!("# Runs {id} again, in a new copy of source/. REPORT.md says what went wrong."),
        "set -e".into(),
        r#"cd "$(dirname "$0")""#.into(),
    ];
    let sides = failure.sides();
    let secrets = sides.iter().flat_map(|(_, side)| side.job.work.secrets().map(|(_, name)| name));
    for name in secrets.collect::<std::collections::BTreeSet<_>>() {
        lines.push(format!(r#": "${{{name}:?set this to a secret of your own}}""#));
    }
    let mounts = sides.iter().map(|(_, side)| &side.job.work.container.mounts);
    for (number, mount) in (1..).zip(mounts.max_by_key(|it| it.len()).into_iter().flatten()) {
        let remark = text::line(&mount.target);
        lines.push(format!(
            r#": "${{MOUNT_{number}:?set this to the folder to mount}}" # at {remark}"#
        ));
    }
    lines.push(FUNCTIONS.replace("@GIT@", if with_git { NEW_REPOSITORY } else { "" }));

    // Sides that differ only in their image share their functions.
    let mut launches: Vec<(Launch, &str)> = Vec::new();
    let mut choose = Vec::new();
    for (prefix, side) in &sides {
        let launch = Launch::of(side, has_timed_out, checks)?;
        let own_name = if prefix.is_empty() { "job" } else { prefix.trim_end_matches('-') };
        let name = launches.iter().find(|(it, _)| *it == launch).map_or(own_name, |(_, name)| name);
        if name == own_name {
            lines.push(function(&format!("prepare_{name}"), &launch.prepare));
            lines.push(function(&format!("run_{name}"), &launch.run));
            launches.push((launch, name));
        }
        let variable = format!("{}IMAGE", prefix.to_uppercase().replace('-', "_"));
        let image = launch::image(failure, side, prefix, warnings)
            .map(|it| format!("${{{variable}:-{it}}}"));
        choose.push((*prefix, name, image.unwrap_or_default()));
    }

    lines.push("\ncase ${1:-bad} in".into());
    let mut baseline = None;
    for (prefix, name, image) in choose {
        match prefix {
            "" => lines.push(format!("bad) side={name}; image={image} ;;")),
            "good-" => lines.push(format!("good) side={name}; image={image} ;;")),
            _ => baseline = Some((name, image)),
        }
    }
    let usage = if failure.good.is_some() { " [bad|good]" } else { "" };
    lines.push(format!("*) echo \"usage: $0{usage}\" >&2; exit 2 ;;\nesac"));
    if checks.for_good_side.is_some() {
        lines.push(r#"checks=checks.json; [ "${1:-}" != good ] || checks=good-checks.json"#.into());
    }
    lines.push(r#"work=$(mktemp -d "$PWD/work.XXXXXX")"#.into());
    lines.push("tidy=:\ntrap '(set +e; eval \"$tidy\") >/dev/null 2>&1 || :' EXIT\ntrap 'exit 130' INT TERM".into());
    lines.push("copy_source \"$work/job\"\n\"prepare_$side\" \"$work/job\" \"$image\"".into());
    if let Some((name, image)) = &baseline {
        lines.push(format!("image={image}\ncopy_source \"$work/baseline\"\nprepare_{name} \"$work/baseline\" \"$image\""));
    }
    lines.push(function("try", &one_try(checks, baseline.map(|(name, _)| name))));
    lines.push(ending(checks, tries(failure)));
    Ok(lines.join("\n") + "\n")
}

/// The body of a function that runs the job once, leaves it in the folder `$1`, and judges it.
fn one_try(checks: &Checks, baseline: Option<&str>) -> Vec<String> {
    let mut lines = Vec::new();
    let indent = if checks.takes_rounds() { "    " } else { "" };
    let suffix = if checks.takes_rounds() { "-$round" } else { "" };
    if checks.takes_rounds() {
        lines.push(format!("for round in $(seq {ROUNDS}); do"));
    }
    if let Some(name) = baseline {
        let logged = format!(r#"logged run_{name} "$work/baseline" "$1/baseline{suffix}""#);
        let stop = if checks.needs_baseline() { " exit 2;" } else { "" };
        lines.push(format!(
            r#"{indent}{logged} || {{ echo "run.sh: the baseline ended with status $?" >&2;{stop} }}"#
        ));
    }
    // From 124 on, a status is that of a timeout or a crash.
    let on_failure = if checks.ignores_status {
        r#"{ status=$?; [ "$status" -lt 124 ] || return "$status"; } # A known failure may cause a lower status."#
    } else {
        "return"
    };
    lines.push(format!(
        r#"{indent}logged "run_$side" "$work/job" "$1/job{suffix}" || {on_failure}"#
    ));
    if checks.takes_rounds() {
        lines.push("done".into());
    }
    let first = if checks.takes_rounds() { "job-1" } else { "job" };
    for path in checks.unchanged.iter().map(|path| quote(path)) {
        let pair = format!(r#""$work/job.start/"{path} "$1/{first}/files/"{path}"#);
        lines.push(format!("same {pair} || return 1"));
    }
    if !checks.for_script.is_empty() {
        let baseline = if baseline.is_some() { r#" --baseline "$1"/baseline*"# } else { "" };
        let file = if checks.for_good_side.is_some() { r#""$checks""# } else { "checks.json" };
        lines.push(format!(r#"python3 -I check.py {file} --job "$1"/job*{baseline}"#));
    }
    lines
}

fn ending(checks: &Checks, tries: usize) -> String {
    let unshown = text::list(checks.unshown.iter().map(|(name, _)| name));
    let caveat = if unshown.is_empty() {
        String::new()
    } else {
        let line = format!("run.sh: this script cannot judge {unshown}; see REPORT.md");
        format!("\nprintf '%s\\n' {} >&2", quote(&text::line(&line)))
    };
    format!(
        r#"
tries=${{TRIES:-{tries}}}
[ "$tries" -ge 1 ]
for number in $(seq "$tries"); do
    mkdir "$work/$number"
    try "$work/$number" || {{
        status=$?
        echo "run.sh: try $number of $tries ended with status $status; its files are in $work/$number" >&2
        exit "$status"
    }}
done
echo "run.sh: no failure in $tries of $tries tries; the files are in $work" >&2{caveat}"#
    )
}
