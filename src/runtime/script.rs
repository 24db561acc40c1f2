//! The small `sh` script that starts a job. The job's own words are its arguments, or are quoted,
//! so the shell never interprets them.

use crate::evidence::HELP;
use crate::host::MASKS;
use crate::profiler;
use crate::suite::{Origin, Profile, Work};
use crate::text::{command, quote};

pub const ROCM_VERSION: &str = "rocm-version.txt";
pub const PROFILER_VERSION: &str = "rocprofv3-version.txt";
/// What a script may leave in its output folder, besides the trace.
pub const FILES: [&str; 11] = [
    ROCM_VERSION,
    PROFILER_VERSION,
    HELP,
    "report.log",
    "report.stderr.log",
    "report.exit",
    "report-control.log",
    "report-control.stderr.log",
    "report-control.exit",
    "attach.log",
    "attach.exit",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    /// Reads the ROCm version, and tries the profiler if asked.
    Inspect {
        profiler: bool,
    },
    Main,
    /// A probe's command with no profiler.
    Unprofiled,
    /// A gate's command, with its nth canary planted.
    Canary(usize),
    /// An interactive shell, from which `$PROBEGATE_JOB` runs the job.
    Shell,
}

/// The job's command as a person would type it, profiler and all.
pub fn plain(work: &Work, out: &str) -> Vec<String> {
    match &work.profile {
        Some(profile) if profile.attach.is_none() => {
            [profiled(profile, out), vec!["--".into()], work.run.clone()].concat()
        }
        _ => work.run.clone(),
    }
}

fn profiled(profile: &Profile, out: &str) -> Vec<String> {
    [vec!["rocprofv3".into()], profiler::arguments(profile, out)].concat()
}

/// The arguments of `sh` for one step, which leaves its files in `out`.
pub fn arguments(work: &Work, step: Step, out: &str) -> Vec<String> {
    let mut lines = vec![format!("out={}", quote(out))];
    if work.origin != Origin::Host {
        // The container holds only its own GPUs, so a mask from the image could only hide them.
        lines.push(format!(
            "unset {}",
            command(MASKS.iter().filter(|mask| !work.env.contains_key(**mask)))
        ));
    }
    let mut words = work.run.clone();
    match (step, &work.profile) {
        (Step::Inspect { profiler }, _) => inspect(&mut lines, profiler, out),
        (Step::Shell, _) => words = shell(&mut lines, work, out),
        (Step::Main, Some(profile)) => {
            words = plain(work, out);
            probe(&mut lines, work, profile, out);
        }
        _ => {
            if !work.outputs.is_empty() {
                lines
                    .push(format!("rm -f -- {}", command(work.outputs.iter().map(|path| &path.0))));
            }
            lines.push(r#"exec "$@""#.into());
        }
    }
    [vec!["-c".into(), lines.join("\n"), "probegate".into()], words].concat()
}

fn inspect(lines: &mut Vec<String>, profiler: bool, out: &str) {
    lines.push(format!(
        r#"for file in "${{ROCM_PATH:-/opt/rocm}}/.info/version" /opt/rocm/.info/version; do
  if [ -r "$file" ]; then cat "$file" >"$out/{ROCM_VERSION}"; break; fi
done"#
    ));
    if profiler {
        lines.push(format!(r#"rocprofv3 --help >"$out/{HELP}" 2>&1"#));
        lines.push(format!(r#"rocprofv3 --version >"$out/{PROFILER_VERSION}" 2>&1"#));
        // Only a real start loads the tool's libraries; --help is plain Python.
        lines.push(format!("exec {} -- true", command(profiled(&Profile::default(), out))));
    }
}

fn probe(lines: &mut Vec<String>, work: &Work, profile: &Profile, out: &str) {
    if let Some(passes) = profiler::passes_file(profile) {
        lines.push(format!(r#"printf '%s\n' {} >"$out/passes.json""#, quote(&passes)));
    }
    if profile.attach.is_none() && work.report.is_none() {
        return lines.push(r#"exec "$@""#.into());
    }
    // On TERM the profiler writes what it has, so the signal is passed on and waited for.
    let attachable = if profile.attach.is_some() { "export ROCP_TOOL_ATTACH=1; " } else { "" };
    lines.push(format!(r#"({attachable}exec "$@") & job=$!"#));
    lines.push(r#"trap 'kill -TERM "$job"; wait "$job"; exit 143' TERM"#.into());
    if let Some(attach) = profile.attach {
        lines.push(format!(
            r#"sleep {} & wait $!
{} --attach "$job" >"$out/attach.log" 2>&1 & wait $!
status=$? state=ended
if kill -0 "$job" 2>/dev/null; then state=running; fi
echo "$status $state" >"$out/attach.exit""#,
            attach.after.0.as_secs_f64(),
            command(profiled(profile, out)),
        ));
    }
    lines.push(r#"wait "$job"; status=$?"#.into());
    if let Some(tool) = &work.report {
        // Copies, so that the tool cannot change the evidence.
        let trace = format!("{out}/../report/trace");
        let tool = command(tool.iter().map(|word| word.replace("{trace}", &trace)));
        lines.push(format!(
            r#"for run in report report-control; do
  rm -rf "$out/../report" && mkdir "$out/../report" && cp -R "$out/trace" "$out/../report/trace" || break
  if [ $run = report-control ]; then find "$out/../report" -type f -name '*marker*' -exec rm -f {{}} \; ; fi
  (exec {tool}) >"$out/$run.log" 2>"$out/$run.stderr.log"
  echo $? >"$out/$run.exit"
done"#
        ));
    }
    lines.push(r#"exit "$status""#.into());
}

fn shell(lines: &mut Vec<String>, work: &Work, out: &str) -> Vec<String> {
    lines.push(
        r#"export PROBEGATE_JOB="$out/../job"
printf '#!/bin/sh\nexec %s\n' "$1" >"$PROBEGATE_JOB" && chmod +x "$PROBEGATE_JOB"
printf 'Run $PROBEGATE_JOB to start the job, which is:\n  %s\n' "$2"
if command -v bash >/dev/null; then exec bash -i; fi
exec sh -i"#
            .into(),
    );
    let job = format!("sh {}", command(arguments(work, Step::Main, out)));
    vec![job, crate::text::line(&command(plain(work, out)))]
}
