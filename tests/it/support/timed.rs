//! Builds a project whose kernels take as long as a test says, by changing a real capture's times.

use std::ops::Deref;

use serde_json::{Value, json};

use super::{Place, Project, utf8};

/// A probe `p` on the targets `t` and `stable`, where `t` may be at most 5% slower than `stable`.
///
/// Its region has a GEMM and one other kernel. Times are in units of 100 us, and start at 1.
/// Scripts can keep state between rounds in the file `$LOG`, which is `../aside/log`.
pub struct Timed(Project);

impl Deref for Timed {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.0
    }
}

impl Timed {
    pub fn on(place: Place) -> Self {
        let project = Project::on(place, "");
        let target = project.suite()["targets"]["t"].take();
        let env = json!({
            "CAPTURE": "matmul",
            "EDIT_TRACE": include_str!("set-times.sh"),
            "GEMM_TIME": "echo 1",
            "OTHER_TIME": "1",
            "LOG": utf8(&project.aside.join("log")),
        });
        let probe = json!({
            "run": ["sh", "-c", "eval \"$WORKLOAD\""],
            "region": "probe_region",
            "baseline": { "target": "stable", "max_slowdown": "5%" },
            "expect": { "kernels": { "gemm": { "match": "Cijk_", "inside": 1 } } },
        });
        Self(project).with("targets/stable", target).with("env", env).with("probes/p", probe)
    }

    /// Sets any key of the suite, as [`Project::set_key`] does.
    pub fn with(self, path: &str, value: impl Into<Value>) -> Self {
        self.set_key(path, value);
        self
    }

    pub fn env(self, target: &str, name: &str, value: &str) -> Self {
        self.with(&format!("targets/{target}/env/{name}"), value)
    }

    pub fn gemm_time(self, target: &str, time: &str) -> Self {
        self.gemm_time_from(target, &format!("echo {time}"))
    }

    /// The GEMM takes the time that `command` prints. There, `$OLDPWD` is the job's workspace.
    pub fn gemm_time_from(self, target: &str, command: &str) -> Self {
        self.env(target, "GEMM_TIME", command)
    }

    /// The GEMM takes each of these times in turn, and then starts again.
    pub fn gemm_times(self, target: &str, times: &[f64]) -> Self {
        let file = self.aside.join("times");
        self.write(&file, times.iter().map(|time| format!("{time}\n")).collect::<String>());
        self.env(target, "TIMES", utf8(&file)).gemm_time_from(target, include_str!("next-time.sh"))
    }

    pub fn other_time(self, target: &str, time: &str) -> Self {
        self.env(target, "OTHER_TIME", time)
    }

    /// The probe runs this script on that target.
    pub fn workload(self, target: &str, script: &str) -> Self {
        self.env(target, "WORKLOAD", script)
    }

    /// This script runs in each trace of that target, once the times are set.
    pub fn edit_trace(self, target: &str, script: &str) -> Self {
        self.env(target, "FURTHER_EDIT", script)
    }

    /// A project with no baseline, and a run of `t/p` for each GEMM time, in `../aside/0` and so on.
    /// The probe also prints that time as the metric `rate`, which may be at most 3.
    pub fn nightly_runs(times: &[&str]) -> Self {
        let project = Self::on(Place::Host)
            .with("name", "=1+1 <b>")
            .with("vars/TIME", 1)
            .with("probes/p/expect/metrics/rate", json!({ "regex": "rate (.*)", "max": 3 }))
            .gemm_time("t", "${{ vars.TIME }}")
            .workload("t", "echo rate ${{ vars.TIME }}");
        project.remove_key("probes/p/baseline");
        for (night, time) in times.iter().enumerate() {
            let arguments = format!("run --only t/p --set TIME={time}");
            project.run_to(&format!("../aside/{night}"), &arguments);
        }
        project
    }
}
