//! Tracks which key is being validated, so that an error quotes its line. It also has the rules for
//! keys that appear in several places, such as `env` and `gpu`.

use std::cell::RefCell;

use crate::id::SETUP;
use crate::suite::expand::Variant;
use crate::suite::model::{Exception, GpuRequest, Target};
use crate::suite::names::{Map, is_in_name, is_word};
use crate::suite::typed::Problem;
use crate::suite::{EnvValue, SuiteFile};

pub const NO_ARCH: &str = "say which GPU it needs, here or at the top: gpu: { arch: gfx942 }";

/// A job's name is a folder's, which holds 255 bytes.
const MAX_EXPANDED_NAME: usize = 230;

/// The path of one key. A problem that is found here quotes that key's line.
#[derive(Clone)]
pub struct At<'a> {
    pub file: &'a SuiteFile,
    pub variant: &'a Variant,
    pub path: Vec<&'a str>,
    pub problems: &'a RefCell<Vec<Problem>>,
}

impl<'a> At<'a> {
    pub fn key(&self, key: &'a str) -> Self {
        Self { path: [&self.path[..], &[key]].concat(), ..*self }
    }

    pub fn require(&self, is_met: bool, problem: impl AsRef<str>) {
        if !is_met {
            let at = self.variant.tree.position(&self.path);
            self.problems.borrow_mut().push(Problem { at, message: problem.as_ref().into() });
        }
    }

    /// Enters a key that the user named. Such names become folders and parts of ids.
    pub fn named(&self, name: &'a str) -> Self {
        let at = self.key(name);
        let written = self.variant.declared.get(name).map_or(name, String::as_str);
        let problem = format!(
            "the name `{name}` is over {MAX_EXPANDED_NAME} bytes; shorten the matrix's values"
        );
        at.require(written == name || name.len() <= MAX_EXPANDED_NAME, problem);
        let fine = written.starts_with(|c: char| c.is_alphanumeric() || c == '_')
            && written.chars().all(is_in_name)
            && written.len() <= 100;
        at.require(
            fine,
            "a name has up to 100 letters, digits and . _ + -, and starts with a letter or digit",
        );
        at
    }

    pub fn job(&self, section: &'a str, name: &'a str, gpu: Option<&GpuRequest>) -> Self {
        let at = self.key(section).named(name);
        at.require(name != SETUP, "`setup` is reserved; choose another name");
        at.gpu(gpu);
        if let Some(arch) = gpu.and_then(|gpu| gpu.arch.as_ref()).map(|arch| arch.to_lowercase()) {
            let has_target = self.file.targets.values().any(|target| target.takes(Some(&arch)));
            let problem =
                format!("no target is for {arch}, so this job would never run; add it to the list");
            at.key("gpu").key("arch").require(has_target, problem);
        }
        at
    }

    /// A job's `targets` and `tags`.
    pub fn placement(&self, targets: Option<&[String]>, tags: &[String], gpu: Option<&GpuRequest>) {
        let is_tag =
            |tag: &String| !tag.is_empty() && !tag.starts_with('-') && tag.chars().all(is_in_name);
        self.key("tags").require(tags.iter().all(is_tag), "a tag has letters, digits and . _ + -");
        let Some(names) = targets else { return };
        let at = self.key("targets");
        if names.iter().filter(|name| !at.known_target(name)).count() > 0 {
            return;
        }
        let arch = gpu.and_then(|gpu| gpu.arch.as_ref()).map(|arch| arch.to_lowercase());
        let mut named = names.iter().flat_map(|name| self.file.targets_called(name));
        let has_target = named.any(|(_, target)| arch.is_none() || target.takes(arch.as_deref()));
        at.require(has_target, "this leaves the job no target, so it would never run; list one that has its architecture")
    }

    /// The result says whether there is such a target.
    pub fn known_target(&self, name: &str) -> bool {
        let exists = self.file.targets_called(name).next().is_some();
        if !exists {
            let hint = self.file.suggest_target(name);
            self.require(false, format!("there is no target `{name}`; {hint}"));
        }
        exists
    }

    /// Refuses the name of a target that the job's `targets` leaves out.
    pub fn listed_target(&self, name: &str, targets: Option<&[String]>) {
        let is_listed =
            self.file.targets_called(name).any(|(whole, it)| it.is_among(whole, targets));
        if self.known_target(name) {
            let problem = format!("the job does not run on `{name}`; add that to its `targets`");
            self.require(is_listed, problem);
        }
    }

    pub fn has_arch(&self, gpu: Option<&GpuRequest>, target: &Target) {
        let wanted = gpu.filter(|gpu| gpu.count != Some(0));
        self.require(wanted.is_none() || target.need(wanted).is_some(), NO_ARCH)
    }

    pub fn reason(&self, reason: Option<&String>) {
        let blank = |reason: &String| ["", "true", "false", "yes", "no"].contains(&reason.trim());
        self.require(!reason.is_some_and(blank), "a reason is required; say why, in words")
    }

    pub fn command(&self, run: &[String]) {
        let named =
            run.first().is_some_and(|program| !program.is_empty() && !program.starts_with('-'));
        self.key("run").require(named, "`run` must start with a program, as in [python3, x.py]")
    }

    pub fn gpu(&self, gpu: Option<&GpuRequest>) {
        let is_arch = |arch: &str| {
            arch.strip_prefix("gfx")
                .is_some_and(|n| n.len() > 2 && n.chars().all(|c| c.is_ascii_alphanumeric()))
        };
        let is_spare = gpu.is_none_or(|gpu| !gpu.optional || gpu.count > Some(1));
        let problem = "a runner must have one GPU, so `optional` needs a `count` of 2 or more";
        self.key("gpu").key("optional").require(is_spare, problem);
        let arch = gpu.and_then(|gpu| gpu.arch.as_deref());
        self.key("gpu")
            .key("arch")
            .require(arch.is_none_or(is_arch), "write an architecture such as gfx942")
    }

    pub fn env(&self, env: &'a Map<EnvValue>) {
        for (name, value) in env {
            let at = self.key("env").key(name);
            let source = if let EnvValue::Secret(secret) = value { &secret.from_env } else { name };
            let problem =
                check_env_name(name).and(is_word(source).then_some(()).ok_or(ONLY_A_WORD)).err();
            at.require(problem.is_none(), problem.unwrap_or_default());
        }
    }

    /// `skip` and each `xfail` need a reason.
    pub fn excuses(&self, skip: Option<&String>, xfail: &'a Map<String>) {
        self.key("skip").reason(skip);
        xfail.iter().for_each(|(check, why)| self.key("xfail").key(check).reason(Some(why)))
    }

    pub fn exceptions<E>(
        &self,
        all: &'a Map<Exception<E>>,
        targets: Option<&[String]>,
        expect: impl Fn(Self, &'a E),
    ) {
        for (name, exception) in all {
            let at = self.key("per_target").key(name);
            at.listed_target(name, targets);
            at.excuses(exception.skip.as_ref(), &exception.xfail);
            expect(at.key("expect"), &exception.expect);
        }
    }
}

const ONLY_A_WORD: &str = "a variable's name has only letters, digits and _";

/// Whether a job may be given a variable of this name.
pub fn check_env_name(name: &str) -> Result<(), &'static str> {
    match name {
        "ROCR_VISIBLE_DEVICES" => {
            Err("this would undo the job's GPU assignment; use `gpu` or --gpus")
        }
        _ if is_word(name) => Ok(()),
        _ => Err(ONLY_A_WORD),
    }
}
