//! The `array.NAME` checks: the arrays that the job saves are close to those that its baseline
//! saves. `arrays/` compares the files. The baseline runs twice, and must first agree with itself.

use crate::arrays::{self, Blind, Tally, Tensors, Tolerance};
use crate::check::control::{Control, Finding, cannot_fail, prove};
use crate::check::files_written::{not_written, written_at};
use crate::check::{Check, Evidence, Judged, diagnose};
use crate::id::{CheckKind, CheckName};
use crate::outcome::{Fault, Verdict};
use crate::store::Role;
use crate::suite::{ArrayExpect, Baseline, Job};
use crate::text;

pub fn checks(job: &Job) -> Vec<Check<'_>> {
    let Some(baseline) = &job.baseline else { return Vec::new() };
    let check = |(name, expect)| {
        Check::live(CheckName::about(CheckKind::Array, name), move |evidence| {
            judge(evidence, baseline, expect)
        })
    };
    baseline.arrays.iter().map(check).collect()
}

/// The file's tensors, and its digest.
fn open(evidence: &Evidence, expect: &ArrayExpect) -> Result<(Tensors, Option<String>), Fault> {
    let path = &expect.path;
    let unread = |why: &str| Fault::workload(format!("expected arrays in {path}, but {why}"));
    match &written_at(evidence, path)?[..] {
        [] => Err(unread(&not_written(evidence, path))),
        [file] => {
            let tensors = Tensors::open(&file.copy)
                .map_err(|error| unread(&text::line(&text::clip(&format!("{error:#}"), 500))))?;
            let name = file.copy.strip_prefix(&evidence.folder.0).ok().and_then(|it| it.to_str());
            Ok((tensors, name.and_then(|name| evidence.record.files.get(name).cloned())))
        }
        _ => Err(unread("several files match; name one")),
    }
}

/// Rounded up to three digits, so that the number that is shown does pass.
fn at_least(needed: f64) -> f64 {
    let unit = 10_f64.powf(needed.log10().floor() - 2.0);
    (needed * (1.0 + 1e-9) / unit).ceil() * unit
}

/// The tolerances that would pass, less those that would then prove nothing.
fn advice(tally: &Tally) -> String {
    if tally.needed_atol.is_infinite() {
        return "no tolerance allows a NaN or an infinity that only one side has".into();
    }
    let [atol, rtol] = [tally.needed_atol, tally.needed_rtol].map(at_least);
    let wider = [
        ("atol", atol, Tolerance { atol, ..tally.tolerance }),
        ("rtol", rtol, Tolerance { rtol, ..tally.tolerance }),
    ];
    let useful = wider
        .into_iter()
        .filter(|&(_, value, wider)| value.is_finite() && tally.blind_to_zeros(wider).is_none());
    let useful: Vec<_> = useful.map(|(key, value, _)| format!("{key}: {value:.2e}")).collect();
    if useful.is_empty() {
        return "a tolerance that allowed this would let zeros pass too".into();
    }
    format!("it would pass with {}", useful.join(", or with "))
}

fn test(tally: &Tally) -> Finding {
    let Some(worst) = &tally.worst else {
        return Ok(format!("all {} elements are close", tally.elements));
    };
    let tensor = text::line(&text::clip(&worst.tensor, 200));
    let mut lines = vec![
        format!(
            "{} of {} elements differ, and the worst, {tensor}{:?}, is {} against {}",
            tally.differing, tally.elements, worst.index, worst.ours, worst.baseline
        ),
        advice(tally),
    ];
    // Where only one side has a NaN, the error of the other elements would mislead.
    if let Some(error) = tally.relative_l2_error(&worst.tensor)
        && tally.needed_atol.is_finite()
    {
        let subject = if tensor.is_empty() { "the array".into() } else { format!("`{tensor}`") };
        lines.push(format!("the relative L2 error of {subject} is {error:.2e}"));
    }
    Err(lines.join("\n"))
}

/// The inner error says why the two cannot be paired.
fn compare(
    ours: &Tensors,
    other: &Tensors,
    tolerance: Tolerance,
) -> Result<Result<Tally, String>, Fault> {
    if let Some(why) = arrays::mismatch(ours, other) {
        return Ok(Err(text::line(&text::clip(&why, 500))));
    }
    let tally = arrays::compare(ours, other, tolerance);
    tally.map(Ok).map_err(|error| Fault::runner(format!("cannot read the saved arrays: {error}")))
}

fn why_zeros_pass(blind: Blind, path: &str) -> String {
    let remedy = "lower `atol` or `rtol`, or save larger values";
    match blind {
        Blind::ToFile => format!(
            "an array of zeros would pass as {path}, since the baseline saved no other finite number; save what the job computes"
        ),
        Blind::ToTensor("") => format!("an array of zeros would pass as {path}; {remedy}"),
        Blind::ToTensor(name) => format!(
            "an array of zeros would pass as `{}` in {path}; {remedy}, or give it a file and a tolerance of its own",
            text::line(&text::clip(name, 200))
        ),
    }
}

fn judge(evidence: &Evidence, baseline: &Baseline, expect: &ArrayExpect) -> Judged {
    let other = super::job(evidence, baseline)?;
    let ours = match open(evidence, expect) {
        Ok((ours, _)) => ours,
        Err(fault) => return diagnose::unless_the_runners(evidence, fault.into()),
    };
    let of_run = |number| {
        let run =
            Evidence::of_step(other, evidence.record, evidence.folder, Role::BaselineRun(number));
        super::read_step(&run, "arrays", |run| open(run, expect))
    };
    let (first, first_digest) = of_run(1)?;
    let (second, second_digest) = of_run(2)?;
    let tolerance = Tolerance { rtol: expect.rtol, atol: expect.atol };
    let path = &expect.path;
    let against = baseline.id.target();
    let is_same_file = first_digest.is_some() && first_digest == second_digest;
    if !is_same_file
        && let Err(seen) = compare(&second, &first, tolerance)?.and_then(|tally| test(&tally))
    {
        return Err(Fault::unproved(format!(
            "two runs of the baseline {against} disagree on {path}, so it is no measure; seed the job, or widen the tolerance\n{seen}"
        )));
    }

    let failure =
        |seen: String| format!("expected {path} to be close to that of {against}, but {seen}");
    let tally = match compare(&ours, &first, tolerance)? {
        Ok(tally) => tally,
        Err(why) => return Ok(Verdict::fail(failure(why))),
    };
    if tally.differing == 0
        && let Some(blind) = tally.blind_to_zeros(tolerance)
    {
        return Ok(cannot_fail(&why_zeros_pass(blind, &path.0)));
    }
    let what = "one element moved just past the tolerance";
    let moved = Control::new(what, || {
        let moved = arrays::compare_with_one_moved(&ours, &first, tolerance);
        moved.map_err(|error| error.to_string())?.ok_or("it has no finite element".into())
    });
    Ok(prove(&tally, |tally| test(tally).map_err(failure), [moved]))
}
