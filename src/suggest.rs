//! Writes a first `expect:` block for a probe, for `probegate suggest`. It reads the probe's trace
//! from a stored run, and writes expectations that pass on that trace.

use std::collections::HashSet;
use std::fmt::Write;
use std::sync::LazyLock;

use anyhow::{Context, anyhow, bail};
use regex::Regex;

use crate::check::{self, Evidence};
use crate::id::JobId;
use crate::plan::{Plan, read_evidence};
use crate::store::{Ending, Role, Stored};
use crate::text;
use crate::trace::{KernelSummary, Scoped, State, by_kernel, header};

/// Each is a check with controls of its own, and few people would read more.
const MAX_KERNELS: usize = 100;
/// A name that starts with a longer word, as a Tensile kernel's does, is cut at its underscores.
const MAX_WORD: usize = 32;

/// An `expect:` block for one probe of a stored run.
pub fn suggest(stored: &Stored, id: &JobId) -> anyhow::Result<String> {
    let plan = Plan::new(&stored.suite()?, &stored.run.selection, stored.run.evidence)?;
    let job = &plan.find(id).map_err(|problem| anyhow!("that run {problem}"))?.job;
    if job.probe().is_none() {
        bail!("{id} is no probe, so it has no trace to suggest from; name a probe");
    }
    let mut found = read_evidence(stored, |entry, evidence| {
        (entry.id == job.id).then(|| from_evidence(evidence))
    })?;
    let block = found.pop().context("it did not run").flatten();
    block.with_context(|| format!("nothing can be suggested for {id}"))
}

fn from_evidence(evidence: &Evidence) -> anyhow::Result<String> {
    let record = evidence.record;
    if let Some(why) = record.skipped.clone().or(record.fault.as_ref().map(ToString::to_string)) {
        bail!("it did not run: {why}");
    }
    if let Some(ending) = record.ending(Role::Main).filter(|&ending| ending != Ending::SUCCESS) {
        bail!("it ended in {ending}, so its trace may show only part of its work; fix that first");
    }
    let mut flaws = evidence.flaws().into_iter().flatten();
    if let Some(flaw) = flaws.find(|flaw| evidence.is_failure(flaw.kind)) {
        bail!("its trace is not whole: {}", flaw.message);
    }
    // Not as a `Fault`, which would set the exit code.
    let scoped = evidence.trace().map_err(|fault| anyhow!("{fault}"))?;
    match scoped.state {
        State::Scoped | State::Whole => Ok(block(scoped)),
        _ => bail!("its region has no dispatch; fix that first: {}", header(scoped)),
    }
}

fn block(scoped: &Scoped) -> String {
    let has_region = scoped.region.is_some();
    let mut out = String::from("expect:\n");
    let _ = writeln!(out, "  dispatches: {}", scoped.count_inside());
    if has_region {
        let _ = writeln!(out, "  ranges: {}", scoped.ranges);
    }
    let _ = writeln!(out, "  processes: {}", scoped.trace.dispatching().len());
    if let Some(gpus) = check::count_gpus(scoped) {
        let _ = writeln!(out, "  gpus: {gpus}");
    }
    out += "  kernels:\n";
    let kernels = by_kernel(scoped);
    let mut keys = HashSet::new();
    for kernel in kernels.iter().take(MAX_KERNELS) {
        let key = unique_key(&kernel.name, &mut keys);
        let pattern = pattern(&kernel.name, &kernels).replace('\'', "''");
        let outside =
            if has_region { format!(", outside: {}", kernel.outside) } else { String::new() };
        let _ = writeln!(
            out,
            "    {key}: {{ match: '{pattern}', inside: {}{outside} }}",
            kernel.inside
        );
    }
    if kernels.len() > MAX_KERNELS {
        let _ = writeln!(
            out,
            "    # {} took less time.",
            text::count(kernels.len() - MAX_KERNELS, "more kernel")
        );
    }
    out
}

/// The function's own name, or the start of it if it is long.
fn stem(name: &str) -> String {
    let bare = text::bare_name(name);
    if bare.len() <= MAX_WORD {
        return bare;
    }
    let mut underscores = bare.rmatch_indices('_').map(|(at, _)| at);
    let cut = underscores.find(|at| (4..=MAX_WORD / 2).contains(at));
    let end = cut.unwrap_or(bare.floor_char_boundary(MAX_WORD));
    bare[..end].to_owned()
}

fn unique_key(name: &str, taken: &mut HashSet<String>) -> String {
    let stem = stem(name).replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    let stem = stem.trim_start_matches(|c: char| !c.is_ascii_alphabetic()).trim_end_matches('_');
    let stem = if stem.is_empty() { "kernel" } else { stem };
    let mut key = stem.to_owned();
    let mut number = 1;
    while taken.contains(&key) {
        number += 1;
        key = format!("{stem}_{number}");
    }
    taken.insert(key.clone());
    key
}

/// Matches this text, and holds only characters that YAML and a terminal leave as they are.
fn literal(text: &str) -> String {
    let spelt = |c: char| match c {
        ' '..='~' => regex::escape(c.encode_utf8(&mut [0; 4])),
        _ => format!("\\x{{{:x}}}", c as u32),
    };
    text.chars().map(spelt).collect()
}

/// Whether `name` has these words in this order.
fn has_in_order(name: &str, words: &[(usize, &str)]) -> bool {
    words.iter().try_fold(name, |rest, (_, word)| Some(rest.split_once(word)?.1)).is_some()
}

/// A short pattern that matches `name`, and no other of the kernels. It starts from the name's stem,
/// and keeps adding the word of the name that rules out the most other kernels.
fn pattern(name: &str, kernels: &[KernelSummary]) -> String {
    static WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new("[A-Za-z0-9]{1,32}").unwrap());
    let whole = format!("^{}$", literal(name));
    let stem = stem(name);
    let Some(start) = name.find(&stem).filter(|_| !stem.is_empty() && !name.contains('\n')) else {
        return whole;
    };
    let is_apart = |word: &regex::Match| word.end() <= start || word.start() >= start + stem.len();
    let spare: Vec<_> =
        WORD.find_iter(name).filter(is_apart).map(|word| (word.start(), word.as_str())).collect();

    let mut words = vec![(start, stem.as_str())];
    let mut rivals: Vec<&str> =
        kernels.iter().map(|kernel| &*kernel.name).filter(|other| *other != name).collect();
    loop {
        rivals.retain(|rival| has_in_order(rival, &words));
        if rivals.is_empty() {
            return words.iter().map(|(_, word)| literal(word)).collect::<Vec<_>>().join(".*");
        }
        let with = |word| {
            let mut more = [&words[..], &[word]].concat();
            more.sort_unstable();
            more
        };
        let left =
            |words: &Vec<_>| rivals.iter().filter(|rival| has_in_order(rival, words)).count();
        let best = spare
            .iter()
            .filter(|word| !words.contains(word))
            .map(|&word| with(word))
            .min_by_key(left);
        match best.filter(|best| left(best) < rivals.len()) {
            Some(best) => words = best,
            None => return whole,
        }
    }
}
