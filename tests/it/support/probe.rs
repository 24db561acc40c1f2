//! Builds a project with one probe, `t/p`, for which the stand-in profiler returns a real capture.

use serde_json::{Value, json};

use super::{Outcome, Place, Project};

/// Unless a test says otherwise, the probe runs `true` on the host.
pub struct Probe {
    place: Place,
    command: Value,
    script: Option<String>,
    target: String,
    keys: Vec<String>,
    env: Vec<String>,
}

impl Probe {
    /// `variables` choose the capture, as the top of `rocprofv3` describes.
    pub fn with_env(variables: &str) -> Self {
        let probe = Self {
            place: Place::Host,
            command: json!(["true"]),
            script: None,
            target: String::new(),
            keys: Vec::new(),
            env: Vec::new(),
        };
        probe.env(variables)
    }

    /// Uses a capture from `tests/captures/profiler`.
    pub fn capture(name: &str) -> Self {
        Self::with_env(&format!("CAPTURE: {name}"))
    }

    /// Uses a capture from `tests/captures/emulated`.
    pub fn emulated(folder: &str) -> Self {
        Self::with_env(&format!("EMULATED: {folder}"))
    }

    /// Uses a capture from `tests/captures/driven`.
    pub fn driven(folder: &str) -> Self {
        Self::with_env(&format!("DRIVEN: {folder}"))
    }

    pub fn on(mut self, place: Place) -> Self {
        self.place = place;
        self
    }

    pub fn command(mut self, words: &[&str]) -> Self {
        self.command = json!(words);
        self
    }

    /// The probe runs this script, from the file `job`.
    pub fn script(mut self, script: &str) -> Self {
        self.script = Some(script.to_owned());
        self.command(&["sh", "job"])
    }

    /// Gives the target these keys, written as `a: 1, b: 2`.
    pub fn target(mut self, keys: &str) -> Self {
        self.target = keys.to_owned();
        self
    }

    /// Adds keys to the probe, written as `a: 1, b: 2`.
    pub fn keys(mut self, keys: &str) -> Self {
        if !keys.is_empty() {
            self.keys.push(keys.to_owned());
        }
        self
    }

    /// Adds variables to the probe, written as `A: 1, B: 2`.
    pub fn env(mut self, variables: &str) -> Self {
        if !variables.is_empty() {
            self.env.push(variables.to_owned());
        }
        self
    }

    /// The stand-in runs this script in its copy of the capture.
    pub fn edit_trace(self, script: &str) -> Self {
        self.env(&format!("EDIT_TRACE: {}", json!(script)))
    }

    pub fn project(self) -> Project {
        let Self { place, command, script, target, keys, env } = self;
        let keys = keys.join(", ");
        let env = env.join(", ");
        let jobs = format!("probes: {{ p: {{ run: {command}, env: {{ {env} }}, {keys} }} }}");
        let project = Project::with_target(place, &target, &jobs);
        if let Some(script) = script {
            project.write("job", script);
        }
        project
    }

    pub fn run(self) -> Outcome {
        self.project().run("")
    }
}
