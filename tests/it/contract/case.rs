//! Builds a project with one target `t`, whose commands are shell scripts in its source.

use std::ops::Deref;
use std::process::Child;

use serde_json::{Value, json};

use crate::support::images::ROCM;
use crate::support::{Outcome, Project, images, utf8};

/// An ordinary user, whose mount namespace must lie in a user namespace.
const USER: u32 = 2345;
/// Apptainer needs its user to have an entry in /etc/passwd.
const NOBODY: u32 = 65534;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Backend {
    Host,
    HostAsUser,
    Engine,
    /// As an ordinary user who may use the engine, and whose containers run as root.
    EngineAsUser,
    /// With the state in a folder that the engine cannot see.
    EngineApart,
    /// As an ordinary user.
    Apptainer,
    ApptainerAsRoot,
}

impl Backend {
    /// To keep CI short, the contract tests run as root only if `PROBEGATE_APPTAINER_AS_ROOT` is set.
    pub fn apptainer() -> Self {
        let as_root = std::env::var_os("PROBEGATE_APPTAINER_AS_ROOT").is_some();
        if as_root { Self::ApptainerAsRoot } else { Self::Apptainer }
    }

    /// `PROBEGATE_ENGINE_MODE` is `user` or `apart` to run the contract tests in those ways.
    pub fn engine() -> Self {
        match std::env::var("PROBEGATE_ENGINE_MODE").as_deref() {
            Ok("user") => Self::EngineAsUser,
            Ok("apart") => Self::EngineApart,
            _ => Self::Engine,
        }
    }

    pub fn has_containers(self) -> bool {
        !matches!(self, Self::Host | Self::HostAsUser)
    }

    pub fn is_engine(self) -> bool {
        matches!(self, Self::Engine | Self::EngineAsUser | Self::EngineApart)
    }
}

pub struct Case {
    project: Project,
    pub backend: Backend,
    pub suite: Value,
}

impl Deref for Case {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

impl Case {
    /// A project with some hundreds of files.
    pub fn new(backend: Backend) -> Self {
        let case = Self::small(backend);
        case.add_many_files();
        case
    }

    pub fn small(backend: Backend) -> Self {
        let mut project = Project::new();
        // A rootless engine must be able to reach what is mounted from here.
        project.sh("chmod 755 ..");
        let target = match backend {
            Backend::Engine | Backend::EngineAsUser | Backend::EngineApart => {
                json!({ "image": *ROCM, "container": { "network": "none" } })
            }
            Backend::Apptainer | Backend::ApptainerAsRoot => {
                std::fs::copy(&*images::SIF, project.aside.join("image.sif")).unwrap();
                project.set("PROBEGATE_RUNTIME", "apptainer");
                json!({ "image": "../aside/image.sif", "container": { "network": "none" } })
            }
            Backend::Host | Backend::HostAsUser => json!({ "host": true }),
        };
        match backend {
            Backend::HostAsUser => project.run_as(USER),
            Backend::Apptainer => project.run_as(NOBODY),
            Backend::EngineAsUser => project.run_as_engine_user(),
            Backend::EngineApart => project.reach_the_engine_by_tcp(),
            Backend::Host | Backend::Engine | Backend::ApptainerAsRoot => {}
        }
        let suite = json!({ "version": 1, "targets": { "t": target }, "gates": {} });
        Self { project, backend, suite }
    }

    pub fn add_many_files(&self) {
        (0..250).for_each(|number| self.write(format!("bulk/{number}"), "bulk\n"));
    }

    pub fn project_mut(&mut self) -> &mut Project {
        &mut self.project
    }

    pub fn target(&mut self) -> &mut Value {
        &mut self.suite["targets"]["t"]
    }

    pub fn prepare(&mut self, script: &str) {
        self.write("prepare.sh", script);
        self.target()["prepare"] = json!({ "run": ["sh", "-e", "prepare.sh"] });
    }

    /// Adds a gate that expects only to exit 0, and returns its settings.
    pub fn gate(&mut self, name: &str, script: &str) -> &mut Value {
        self.write(format!("{name}.sh"), script);
        let gate = &mut self.suite["gates"][name];
        *gate = json!({ "run": ["sh", "-e", format!("{name}.sh")], "unproven": "a test" });
        gate
    }

    /// Adds a gate that has other expectations, and returns its settings.
    pub fn gate_with(&mut self, name: &str, script: &str, key: &str, value: Value) -> &mut Value {
        let gate = self.gate(name, script);
        gate.as_object_mut().unwrap().remove("unproven");
        gate[key] = value;
        gate
    }

    pub fn gate_that_must_write(&mut self, name: &str, path: &str, script: &str) -> &mut Value {
        self.gate_with(name, script, "expect", json!({ "files": [path] }))
    }

    pub fn cache(&mut self, name: &str, place: &str) {
        self.target()["caches"][name] = place.into();
    }

    /// Mounts a new folder at `/workspace/PLACE`. A host target has no mounts, and gets a cache there.
    pub fn shared_folder(&mut self, place: &str) {
        if !self.backend.has_containers() {
            return self.cache("shared", place);
        }
        self.sh("mkdir -m 777 ../aside/mounted");
        let mount = format!("{}/mounted:/workspace/{place}", utf8(&self.aside));
        self.mount(mount);
    }

    fn mount(&mut self, mount: String) {
        let mounts = &mut self.target()["container"]["mounts"];
        let mut all = mounts.as_array().cloned().unwrap_or_default();
        all.push(mount.into());
        *mounts = all.into();
    }

    /// A new folder of this machine that every step can write, and its path as steps see it.
    pub fn signals(&mut self) -> String {
        self.sh("mkdir -m 777 ../aside/signals");
        let folder = format!("{}/signals", utf8(&self.aside));
        if self.backend.has_containers() {
            self.mount(format!("{folder}:{folder}"));
        }
        folder
    }

    /// Adds a gate that prints `waiting`, and ends when the returned file is there.
    pub fn gate_to_wait_at(&mut self, name: &str) -> String {
        let file = format!("{}/go", self.signals());
        self.gate(name, &format!("echo waiting; until [ -e '{file}' ]; do sleep 0.1; done"));
        file
    }

    /// Has a container run as a user who is not root.
    pub fn as_another_user(&mut self) {
        if self.backend.is_engine() {
            self.target()["container"]["user"] = "1234".into();
        }
    }

    /// Keeps `clean` from the engine, where other tests have their containers.
    pub fn hide_the_engine(&mut self) {
        self.project.set("PROBEGATE_RUNTIME", "host");
    }

    /// The folders of the targets' stored states.
    pub fn states(&self) -> Vec<String> {
        let top = self.aside.join("caches/probegate");
        let folders =
            self.sh(&format!("ls -d '{}'/probegate-state-* 2>/dev/null || true", utf8(&top)));
        folders.lines().map(str::to_owned).collect()
    }

    /// The ids of the images that belong to this state.
    pub fn images_of(&self, state: &str) -> String {
        self.sh(&format!("docker images -q --filter 'label=probegate.state={state}'"))
    }

    pub fn secret(&mut self, value: &str) {
        self.project.set("CI_TOKEN", value);
        self.target()["env"] = json!({ "TOKEN": { "from_env": "CI_TOKEN" } });
    }

    pub fn start(&self, arguments: &str) -> Child {
        self.write("probegate.yaml", format!("{:#}", self.suite));
        self.spawn(arguments)
    }

    /// Runs the suite into `../out`, and requires that it leaves nothing behind.
    pub fn run(&self, flags: &str) -> Outcome {
        let child = self.start(&format!("run --out ../out {flags}"));
        let pid = child.id();
        let outcome = self.finish(child, "../out");
        assert_eq!(self.leftovers(pid), "", "{}", outcome.said());
        outcome
    }

    /// What the run that had this process id still has, on this machine and in the engine.
    pub fn leftovers(&self, pid: u32) -> String {
        let unfinished =
            "ls -d ../aside/caches/probegate/*-cold-* ../aside/caches/probegate/*/in-use.json";
        let mut all = self.sh(&format!("ls -A ../aside/tmp; {unfinished} 2>/dev/null || true"));
        if self.backend.is_engine() {
            all += &self.containers(pid).join(" ");
            all += &" a volume or an image".repeat(self.volumes_and_images(pid));
        }
        all
    }

    pub fn stdout(&self, job: &str) -> String {
        self.read(&format!("../out/t/{job}/stdout.log"))
    }
}

impl Drop for Case {
    fn drop(&mut self) {
        for state in self.states().iter().filter(|_| self.backend.is_engine()) {
            for image in self.images_of(state).lines() {
                let _ = self.program("docker").args(["rmi", "--no-prune", image]).output();
            }
        }
    }
}
