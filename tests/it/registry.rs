//! Pulls from a real registry that needs a login, which the test starts and stops.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Stdio};

use crate::support::images::ROCM;
use crate::support::{Place, Project, wait_for};

struct Registry(Child);

impl Registry {
    /// Also gives its address.
    fn start(project: &Project) -> (Self, String) {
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
        let registry = Self(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        wait_for("the registry", || TcpStream::connect(&address).is_ok());
        (registry, address)
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
#[ignore = "needs Docker, docker-registry and htpasswd"]
fn a_private_image_is_pulled_with_the_stored_login_wherever_it_is_named() {
    let mut project = Project::on(Place::Docker, "gates: { g: { run: ['true'], unproven: why } }");
    let (_registry, address) = Registry::start(&project);
    let (image, logins) = (format!("{address}/team/rocm"), project.aside.join("logins"));
    project.sh(&format!(
        "export DOCKER_CONFIG='{}'; echo secret | docker login -u ci --password-stdin {address}
        docker tag {} {image}; docker push {image}; docker rmi {image}",
        logins.display(),
        *ROCM
    ));
    project.set("DOCKER_CONFIG", "nowhere");
    let pulled = format!("--image t={image}");
    project.run(&pulled).exits(3).has("t/setup/image", "error runner", "`docker login`");

    project.set("DOCKER_CONFIG", &logins.display().to_string());
    project.run(&pulled).exits(0).says(&format!("pulling {image}"));
    let suite = project.read("probegate.yaml");
    for (dockerfile, args) in [
        ("ARG BASE\nFROM $BASE".to_owned(), format!("BASE: '{image}'")),
        (format!("from {image} as first"), String::new()),
        (format!("ARG BASE=\"{image}\"\nFROM $BASE"), String::new()),
        ("ARG HOST\nFROM ${HOST}/team/rocm".to_owned(), format!("HOST: '{address}'")),
    ] {
        project.sh(&format!("docker rmi {image}"));
        project.write("Dockerfile", dockerfile);
        let build = format!("build: {{ args: {{ {args} }} }}");
        project.write("probegate.yaml", suite.replace(&format!("image: '{}'", *ROCM), &build));
        project.run("").exits(0).has("t/setup/rocm", "pass", "7.2");
    }
    project.sh(&format!("docker rmi {image}"));
}
