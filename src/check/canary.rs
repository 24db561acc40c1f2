//! The `canary.PATH` checks, which are a gate's controls. A canary is a bad file. The gate is run
//! again with that file planted, and must then fail because of it.

use std::collections::BTreeSet;

use super::diagnose::{self, says_a_test_failed, says_a_test_passed};
use super::{Check, Evidence, Judged, exit};
use crate::id::{Blocker, CheckKind, CheckName};
use crate::outcome::{Cause, Fault, Verdict};
use crate::store::{Ending, GpuHealth, Role};
use crate::suite::{Job, WorkPath};

const TRACEBACK: &str = "Traceback (most recent call last):";

pub fn checks(job: &Job) -> Vec<Check<'_>> {
    let all = job.work.canaries.iter().map(|(path, text)| {
        Check::live(CheckName::about(CheckKind::Canary, path), move |evidence| {
            judge(evidence, path, text)
        })
    });
    all.collect()
}

/// How the gate ended, and what it said.
struct Run {
    /// Success, if it failed only for tests that the suite lets fail.
    ending: Ending,
    output: String,
    /// Its status may be for such tests alone.
    has_excused_failures: bool,
}

fn run(evidence: &Evidence, role: Role) -> Result<Option<Run>, Fault> {
    let Some(ending) = evidence.record.ending(role) else { return Ok(None) };
    let own = Evidence::of_step(evidence.job, evidence.record, evidence.folder, role);
    // A step that the runner failed, or that broke a GPU, has rejected nothing.
    if ending != Ending::SUCCESS
        && let Some(known) = diagnose::known_failure(&own).filter(|it| it.cause == Cause::Runner)
    {
        return Err(Fault::runner(format!("{role} ended in {ending}; {}", known.advice)));
    }
    if own.step().is_some_and(|step| step.gpu_health == Some(GpuHealth::BrokenByTheJob)) {
        return Err(Fault::workload(format!("{role} breaks the GPUs that it is given")));
    }
    let report = own.tests().and_then(Result::ok);
    let has_unlisted_failure =
        report.is_some_and(|it| it.failures().any(|test| test.excuse.is_none()));
    Ok(Some(Run {
        ending: match exit::has_succeeded(&own) {
            // A script that goes on after failed tests leaves the verdict to `junit`.
            true if has_unlisted_failure => Ending::Code(1),
            true => Ending::SUCCESS,
            false => ending,
        },
        output: own.output()?,
        has_excused_failures: report.is_some_and(|it| it.has_only_excused_failures()),
    }))
}

fn judge(evidence: &Evidence, path: &WorkPath, text: &str) -> Judged {
    let ending =
        if exit::has_succeeded(evidence) { Ending::SUCCESS } else { evidence.ended()?.ending };
    let clean = Run { ending, output: evidence.output()?, has_excused_failures: false };
    // Canaries are numbered from 1, so no step has the number 0.
    let number = match evidence.record.inputs.work.canaries.get_full(&path.0) {
        Some((index, _, planted_text)) if planted_text == text => index + 1,
        _ => 0,
    };
    let Some(planted) = run(evidence, Role::Canary(number))? else {
        return Err(match clean.ending {
            Ending::Code(_) => Fault::undecidable("that run did not plant it"),
            ending => Fault::workload(format!("the gate ended in {ending}"))
                .blocking(Blocker::Check(CheckKind::Exit)),
        });
    };
    let ending = evidence.record.ending(Role::Canary(number)).unwrap_or(planted.ending);
    let empty = run(evidence, Role::EmptyCanary(number))?;
    // A gate names a file from where it runs.
    let folder = evidence.job.work.workdir.as_ref().map(|folder| format!("{folder}/"));
    let name = folder.and_then(|folder| path.0.strip_prefix(&folder)).unwrap_or(&path.0);
    let Err(problem) = rejection(name, &clean, &planted, empty.as_ref()) else {
        let control = format!("failed, as it must, with {path} planted: {ending}");
        return Ok(Verdict::pass(format!("the gate rejected {path} by name")).with_control(control));
    };
    let message = format!(
        "expected the gate to reject {path}, saw {ending}: {problem}\nthat run's logs are in {}",
        Role::Canary(number).folder()
    );
    Ok(Verdict::from(Fault::unproved(message))
        .with_control(format!("did not reject {path}: {ending}")))
}

/// Says why `planted` is not a rejection of the file, if it is not. `clean` is the run with no
/// canary. A gate that fails even then is run once more, with the file planted empty: that is `empty`.
fn rejection(
    path: &str,
    clean: &Run,
    planted: &Run,
    empty: Option<&Run>,
) -> Result<(), &'static str> {
    match planted.ending {
        Ending::SUCCESS => {
            return Err(
                "the gate accepted it; make sure that it covers that folder, and that it does not fix files",
            );
        }
        Ending::Code(_) => {}
        _ => return Err("it did not finish"),
    }
    if crashed(path, clean, planted) {
        return Err("the gate crashed, which is no rejection");
    }
    if !planted.output.contains(path) {
        return Err(
            "its output does not name the file by that whole path, so it may have failed for another reason",
        );
    }
    let known = empty.map(|empty| findings(&empty.output, path)).unwrap_or_default();
    let has_new_finding = !findings(&planted.output, path).is_subset(&known);
    if planted.has_excused_failures && !has_new_finding {
        return Err(
            "only tests that the suite lets fail have failed, and nothing is reported against it",
        );
    }
    if clean.ending != Ending::SUCCESS && !has_new_finding {
        return Err(
            "the gate fails without it too, and reports nothing against it that it does not against an empty file",
        );
    }
    Ok(())
}

/// The lines that report a problem in the file, with their digits removed.
fn findings(output: &str, path: &str) -> BTreeSet<String> {
    let is_finding = |line: &&str| {
        let Some((_, after)) = line.split_once(path) else { return false };
        let is_blamed = says_a_test_failed(line) || line.to_lowercase().contains("error");
        is_blamed || (after.starts_with([':', '(']) && !says_a_test_passed(line))
    };
    output
        .lines()
        .filter(is_finding)
        .map(|line| line.replace(|c: char| c.is_ascii_digit(), ""))
        .collect()
}

/// A script may reject a file by raising an error that names it. One that cannot even read the
/// file, or that breaks on something else, has crashed.
fn crashed(path: &str, clean: &Run, planted: &Run) -> bool {
    const CRASH_SIGNS: [&str; 4] = [
        "INTERNALERROR>",
        "Segmentation fault",
        "internal compiler error",
        "This indicates a bug in",
    ];
    let is_new =
        |sign: &str| planted.output.matches(sign).count() > clean.output.matches(sign).count();
    let traceback = planted.output.rsplit_once(TRACEBACK).filter(|_| is_new(TRACEBACK));
    planted.ending.signal().is_some()
        || planted.ending.is_failure_to_start()
        || traceback.is_some_and(|(_, error)| !error.contains(path) || error.contains("[Errno"))
        || CRASH_SIGNS.into_iter().any(is_new)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(code: i64, output: &str) -> Run {
        Run { ending: Ending::Code(code), output: output.into(), has_excused_failures: false }
    }

    /// What the real Python says as it runs a script.
    fn python(script: &str) -> Run {
        let ran = std::process::Command::new("python3").args(["-c", script]).output().unwrap();
        run(ran.status.code().unwrap().into(), &String::from_utf8_lossy(&ran.stderr))
    }

    #[test]
    fn a_crash_is_no_rejection_though_it_names_the_file() {
        let is_rejection = |planted: Run| rejection("bad.py", &run(0, ""), &planted, None).is_ok();
        assert!(is_rejection(run(1, "bad.py is wrong")));
        assert!(is_rejection(python("raise ValueError('bad' + '.py is wrong')")));
        assert!(!is_rejection(run(139, "bad.py")));
        assert!(!is_rejection(run(127, "bad.py")));
        assert!(!is_rejection(run(1, "bad.py\nSegmentation fault")));
        assert!(!is_rejection(python("open('/missing/bad' + '.py')")));
        assert!(!is_rejection(python("import sys; print('bad' + '.py', file=sys.stderr); 1 / 0")));
    }

    #[test]
    fn a_gate_that_always_fails_must_report_something_new_about_the_file() {
        let is_rejection =
            |output| rejection("bad.py", &run(1, ""), &run(1, output), Some(&run(1, ""))).is_ok();
        assert_eq!(
            ["bad.py:1: unused", "error in bad.py", "FAILED bad.py"].map(is_rejection),
            [true; 3]
        );
        assert_eq!(["checking bad.py", "bad.py::test PASSED"].map(is_rejection), [false; 2]);
    }
}
