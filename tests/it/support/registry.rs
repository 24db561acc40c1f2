//! A real registry that needs a login, which a test starts and stops.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Stdio};

use super::images::ROCM;
use super::{Project, utf8, wait_for};

pub struct Registry {
    server: Child,
    pub address: String,
    /// A `DOCKER_CONFIG` that is logged in to it, which the project gets.
    pub logins: String,
}

impl Registry {
    pub fn start(project: &mut Project) -> Self {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        project.write(
            "../aside/registry.yaml",
            format!(
                "version: 0.1\nstorage: {{ filesystem: {{ rootdirectory: images }} }}\n\
                 http: {{ addr: '{address}' }}\nauth: {{ htpasswd: {{ realm: test, path: users }} }}"
            ),
        );
        project.sh("htpasswd -Bbc ../aside/users ci secret");
        let mut command = project.program("docker-registry");
        command.args(["serve", "registry.yaml"]).current_dir(&project.aside);
        let server = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let registry = Self { server, address, logins: utf8(&project.aside.join("logins")).into() };
        wait_for("the registry", || TcpStream::connect(&registry.address).is_ok());
        registry.docker(
            project,
            &format!("echo secret | docker login -u ci --password-stdin {}", registry.address),
        );
        project.set("DOCKER_CONFIG", &registry.logins);
        registry
    }

    pub fn docker(&self, project: &Project, script: &str) -> String {
        project.sh(&format!("export DOCKER_CONFIG='{}' DOCKER_BUILDKIT=0; {script}", self.logins))
    }

    /// Pushes an image whose `/nightly` contains `text`, and returns its id.
    pub fn push(&self, project: &Project, name: &str, text: &str) -> String {
        let image = format!("{}/{name}", self.address);
        let salt = fastrand::u64(..);
        let build = format!(
            "printf 'FROM {}\\nRUN echo {text} >/nightly # {salt}' | docker build -q -t {image} -",
            *ROCM
        );
        self.docker(project, &format!("{build}; docker push -q {image} >/dev/null"))
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let _ = self.server.kill().and_then(|()| self.server.wait());
    }
}
