//! The ways to give a project its suite, and to change a key of that suite.

use serde_json::{Value, json};

use super::{MI300X, Place, Project, images, repo, utf8};

const SUITE: &str = "probegate.yaml";

impl Project {
    /// What `init` writes.
    pub fn built_in() -> Self {
        let project = Self::new();
        project.probegate("init").exits(0);
        project
    }

    /// What `init` writes, made to run on MI300X GPUs in images that have the stand-in profiler.
    pub fn built_in_for_the_stand_in() -> Self {
        let project = Self::built_in();
        project.machine(&MI300X);
        let older_rocm = json!({ "LINE": "6.4", "ROCM_PATH": "/opt/rocm-6.4" });
        project.set_key("targets/rocm-6.4/env", older_rocm);
        for (probe, capture) in [
            ("matmul", "matmul"),
            ("queued", "unsynced"),
            ("disjoint", "disjoint"),
            ("two-processes", "two-processes"),
            ("graph", "graph"),
        ] {
            // The images have no Python, so the probe only shows that its file arrived.
            let mut command = project.suite()["probes"][probe]["run"].take();
            command[0] = "ls".into();
            project.set_key(&format!("probes/{probe}/run"), command);
            project.set_key(&format!("probes/{probe}/env/CAPTURE"), capture);
        }
        project
    }

    /// A suite of these jobs on the host, with no GPU and no profiler.
    pub fn plain(jobs: &str) -> Self {
        Self::plain_with_target("host: true", jobs)
    }

    /// As [`Self::plain`], on a target `t` that has exactly these keys.
    pub fn plain_with_target(keys: &str, jobs: &str) -> Self {
        let project = Self::new();
        project.write(SUITE, format!("version: 1\ntargets: {{ t: {{ {keys} }} }}\n{jobs}"));
        project
    }

    /// A suite of these jobs on a target `t`, which has the stand-in profiler and MI300X GPUs.
    pub fn on(place: Place, jobs: &str) -> Self {
        Self::with_target(place, "", jobs)
    }

    /// As [`Self::on`], with more keys for the target.
    pub fn with_target(place: Place, keys: &str, jobs: &str) -> Self {
        let mut project = Self::new();
        project.machine(&MI300X);
        let origin = match place {
            Place::Docker => format!("image: '{}'", *images::ROCM),
            Place::Host => {
                let root = utf8(&images::STAND_IN);
                project.set("PATH", &format!("{root}/bin:{}", std::env::var("PATH").unwrap()));
                project.set("ROCM_PATH", &format!("{root}/opt/rocm"));
                "host: true".into()
            }
        };
        let target = format!("{{ rocm: '7.2', {origin}, {keys} }}");
        project.write(
            SUITE,
            format!("version: 1\ngpu: {{ arch: gfx942 }}\ntargets: {{ t: {target} }}\n{jobs}"),
        );
        project
    }

    /// As [`Self::on`], from a folder of `tests/suites`. Its `jobs.yaml` gives the jobs, and its
    /// scripts are the source.
    pub fn from_folder(place: Place, name: &str) -> Self {
        let folder = repo("tests/suites").join(name);
        let project = Self::on(place, &std::fs::read_to_string(folder.join("jobs.yaml")).unwrap());
        project.sh(&format!("cp '{}'/*.sh .", folder.display()));
        project
    }

    /// Writes a suite with one probe, `t/p`, whose recording is the folder `p`.
    pub fn write_recorded_probe(&self, keys: &str) {
        let suite = format!(
            "version: 1
gpu: {{ arch: gfx942 }}
targets: {{ t: {{ host: true, recorded: . }} }}
probes: {{ p: {{ run: [x], {keys} }} }}"
        );
        self.write(SUITE, suite);
    }

    pub fn suite(&self) -> Value {
        serde_yaml::from_str(&self.read(SUITE)).unwrap()
    }

    /// Sets the key at a path such as `probes/p/timeout`, and adds any keys that lead to it.
    /// The suite is written again as JSON, so it loses its comments and its layout, and an unquoted
    /// `7.10` becomes `7.1`.
    pub fn set_key(&self, path: &str, value: impl Into<Value>) {
        let mut suite = self.suite();
        *value_at(&mut suite, path) = value.into();
        self.write(SUITE, format!("{suite:#}"));
    }

    /// Removes a key, which must be there. The path is as for [`Self::set_key`].
    #[track_caller]
    pub fn remove_key(&self, path: &str) {
        let mut suite = self.suite();
        let (parent, key) = path.rsplit_once('/').unwrap();
        value_at(&mut suite, parent).as_object_mut().unwrap().shift_remove(key).expect(path);
        self.write(SUITE, format!("{suite:#}"));
    }

    /// Has the target `t` build its image with these settings, in place of naming one.
    pub fn build_the_image(&self, settings: Value) {
        self.remove_key("targets/t/image");
        self.set_key("targets/t/build", settings);
    }
}

fn value_at<'a>(suite: &'a mut Value, path: &str) -> &'a mut Value {
    path.split('/').fold(suite, |value, key| &mut value[key])
}
