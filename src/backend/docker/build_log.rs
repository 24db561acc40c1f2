//! Follows the engine's events during a `build`. It writes the build log, says which step is
//! running, and decides whether a failure is the workload's or the runner's.

use std::collections::{HashMap, HashSet};

use bollard::errors::Error;
use bollard::moby::buildkit::v1::StatusResponse;
use bollard::models::{BuildInfo, BuildInfoAux};

use super::engine::explain;
use crate::backend::logs::Log;
use crate::backend::{Progress, Say};
use crate::outcome::Fault;
use crate::text;

/// How much of a step's last output is searched for the cause of its failure.
const TAIL_BYTES: usize = 4096;

#[derive(Default)]
struct BuildStep {
    name: String,
    tail: Vec<u8>,
}

pub struct BuildLog<'a> {
    log: &'a mut Log,
    say: Say<'a>,
    /// By BuildKit's digest. The classic builder has one at a time, with none.
    steps: HashMap<String, BuildStep>,
    started: HashSet<String>,
    failed: Option<String>,
    pub image: Option<String>,
}

impl<'a> BuildLog<'a> {
    pub fn new(log: &'a mut Log, say: Say<'a>) -> Self {
        Self { log, say, steps: HashMap::new(), started: HashSet::new(), failed: None, image: None }
    }

    pub fn take(&mut self, event: BuildInfo) -> Result<(), Fault> {
        match event.aux {
            Some(BuildInfoAux::BuildKit(status)) => self.take_status(status)?,
            Some(BuildInfoAux::Default(image)) => self.image = image.id,
            None => {}
        }
        match event.stream {
            Some(line) if line.to_lowercase().starts_with("step ") => self.begin("", line.trim()),
            Some(output) => self.output("", output.as_bytes()),
            None => Ok(()),
        }
    }

    fn take_status(&mut self, status: StatusResponse) -> Result<(), Fault> {
        for vertex in status.vertexes.into_iter().filter(|vertex| vertex.started.is_some()) {
            if self.started.insert(vertex.digest.clone()) {
                self.begin(&vertex.digest, &vertex.name)?;
            }
            // One step's failure cancels those that run beside it.
            if !vertex.error.is_empty() && !vertex.error.contains("context canceled") {
                self.failed.get_or_insert(vertex.digest);
            }
        }
        status.logs.iter().try_for_each(|log| self.output(&log.vertex, &log.msg))
    }

    fn begin(&mut self, key: &str, name: &str) -> Result<(), Fault> {
        let is_routine = name.starts_with("[internal]") || name == "copy /context /";
        let progress =
            if is_routine { Progress::Status(name.into()) } else { Progress::Notice(name.into()) };
        (self.say)(progress);
        self.steps.insert(key.into(), BuildStep { name: name.into(), tail: Vec::new() });
        self.log.write(format!("{name}\n").as_bytes(), None)
    }

    fn output(&mut self, key: &str, bytes: &[u8]) -> Result<(), Fault> {
        let step = self.steps.entry(key.into()).or_default();
        step.tail.extend(bytes);
        step.tail.drain(..step.tail.len().saturating_sub(TAIL_BYTES));
        if let Some(line) = text::uncolour(bytes).trim().lines().last() {
            (self.say)(Progress::Status(format!("{} | {line}", text::clip(&step.name, 60))));
        }
        self.log.write(bytes, None)
    }

    /// A step that fails is the workload's doing, unless it could not fetch or write something.
    pub fn blame(&mut self, error: &Error) -> Fault {
        let why = explain(error);
        let _ = self.log.write(format!("{why}\n").as_bytes(), None);
        let step =
            self.steps.remove(self.failed.as_deref().unwrap_or_default()).unwrap_or_default();
        let at = if step.name.is_empty() {
            String::new()
        } else {
            format!(" at {}", text::code(&text::clip(&step.name, 200)))
        };
        // It may quote the command, whose semicolons must not be read as the start of our remedy.
        let quoted = if why.contains("; ") { text::code(&why) } else { why.clone() };
        let message = format!("the build failed{at}: {quoted}");

        let from_engine = matches!(
            error,
            Error::DockerStreamError { .. } | Error::DockerResponseServerError { .. }
        );
        let names_an_image = [": FROM ", "] FROM ", "LOAD METADATA FOR", "RESOLVE IMAGE CONFIG"];
        let is_fetch = names_an_image.iter().any(|sign| step.name.to_uppercase().contains(sign))
            && !why.contains("invalid reference")
            && !why.contains("should not be blank");
        // The error of a RUN quotes its command, which may hold any words.
        let is_run = step.name.contains("] RUN ") || step.name.contains(": RUN ");
        let is_disk_full = why.to_lowercase().ends_with("no space left on device");
        let said = if is_run && !is_disk_full { text::uncolour(&step.tail) } else { why };
        let full_disk = Some("no space left").filter(|words| said.to_lowercase().contains(words));
        match full_disk.or(crate::check::network_trouble(&said)) {
            Some(phrase) => Fault::runner(format!(
                "{message}; it said `{phrase}`, so look at this runner's network, proxy and disk"
            )),
            None if is_fetch || !from_engine => Fault::runner(message),
            None => Fault::workload(message),
        }
    }
}
