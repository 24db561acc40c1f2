//! A folder with a suite in it, in which the binary is run as a user would run it.

use std::fs;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use super::{BIN, Outcome, junit, sh, utf8};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    Docker,
    Host,
}

pub struct Project {
    _root: TempDir,
    pub dir: PathBuf,
    /// Outside the source, for the sysroot and whatever else jobs must not copy.
    pub aside: PathBuf,
    pub env: Vec<(String, String)>,
    /// Who runs probegate, if not the user of the tests.
    user: Option<u32>,
}

/// So that the reports of commands whose run folder no test reads are validated too.
impl Drop for Project {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            junit::validate_all_in(self._root.path());
        }
    }
}

fn engine_path() -> Option<String> {
    let address = std::env::var("DOCKER_HOST").unwrap_or("unix:///var/run/docker.sock".into());
    address.strip_prefix("unix://").map(str::to_owned)
}

fn engine_socket() -> Option<fs::Metadata> {
    fs::metadata(engine_path()?).ok()
}

/// `io::copy` would splice, which holds a socket's bytes back until more come.
fn pass_on(from: &mut impl Read, to: &mut impl Write) {
    let mut buffer = vec![0; 1 << 16];
    while let Ok(count @ 1..) = from.read(&mut buffer) {
        if to.write_all(&buffer[..count]).is_err() {
            break;
        }
    }
}

impl Project {
    pub fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let dir = root.path().join("source");
        let aside = root.path().join("aside");
        fs::create_dir_all(&dir).unwrap();
        fs::create_dir_all(aside.join("tmp")).unwrap();
        Self { _root: root, dir, aside, env: Vec::new(), user: None }
    }

    /// Has root run probegate as this user, who gets a copy of it that it can reach.
    pub fn run_as(&mut self, user: u32) {
        self.sh(&format!("chown -R {user} ..; ln '{BIN}' ../probegate || cp '{BIN}' ../probegate"));
        self.user = Some(user);
    }

    /// As [`Self::run_as`], with a user who may use the engine, and whose runs no other test has.
    pub fn run_as_engine_user(&mut self) {
        // A rootless engine can reach only its own user's files.
        let engines = engine_socket().map(|socket| socket.uid()).filter(|&user| user != 0);
        self.run_as(engines.unwrap_or_else(|| fastrand::u32(10_000..60_000)));
    }

    /// Passes a port of our own on to the engine, which probegate then takes to be on another machine.
    pub fn reach_the_engine_by_tcp(&mut self) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        self.set("DOCKER_HOST", &format!("tcp://{}", listener.local_addr().unwrap()));
        std::thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                client.set_nodelay(true).unwrap();
                let mut engine = UnixStream::connect(engine_path().unwrap()).unwrap();
                let (mut requests, mut to_engine) =
                    (client.try_clone().unwrap(), engine.try_clone().unwrap());
                std::thread::spawn(move || {
                    pass_on(&mut requests, &mut to_engine);
                    to_engine.shutdown(Shutdown::Write)
                });
                std::thread::spawn(move || {
                    pass_on(&mut engine, &mut client);
                    client.shutdown(Shutdown::Write)
                });
            }
        });
    }

    pub fn sysroot(&self) -> PathBuf {
        self.aside.join("sysroot")
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.env.push((name.into(), value.into()));
    }

    pub fn write(&self, path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) {
        let path = self.dir.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.dir.join(path)).expect(path)).into_owned()
    }

    pub fn json(&self, path: &str) -> Value {
        serde_json::from_str(&self.read(path)).unwrap()
    }

    /// Replaces the first `from` in a file, which must have one.
    #[track_caller]
    pub fn edit(&self, path: &str, from: &str, to: &str) {
        let text = self.read(path);
        super::has(&text, from);
        self.write(path, text.replacen(from, to, 1));
    }

    /// Changes a job's record in the run folder `out`, and gives it valid digests again.
    pub fn edit_record(&self, out: &str, job: &str, change: impl FnOnce(&mut Value)) {
        let path = format!("{out}/{job}/job.json");
        let digest = || self.sh(&format!("sha256sum <{path} | head -c 64"));
        let before = digest();
        let mut record = self.json(&path);
        change(&mut record);
        self.write(&path, record.to_string());
        let run = format!("{out}/run.json");
        self.edit(&run, &before, &digest());
        self.write(&run, super::resealed(self.json(&run)));
    }

    pub fn sh(&self, script: &str) -> String {
        sh(&self.dir, script)
    }

    /// A program in the project's folder and environment, free of this machine's GPU masks and of
    /// the variables by which pytest and probegate tell that they run in CI.
    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        let masks = ["ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"];
        for name in
            masks.into_iter().chain(["CI", "BUILD_NUMBER", "GITHUB_ACTIONS", "GITHUB_RUN_ID"])
        {
            command.env_remove(name);
        }
        command
            .env("TMPDIR", self.aside.join("tmp"))
            .env("XDG_CACHE_HOME", self.aside.join("caches"))
            .env("PROBEGATE_LOCK_DIR", self.aside.join("locks"));
        command.envs(self.env.iter().cloned()).current_dir(&self.dir).stdin(Stdio::null());
        command
    }

    /// The words by which a shell starts the binary as the project's user.
    pub fn as_typed(&self) -> String {
        let Some(user) = self.user else { return BIN.into() };
        let group = engine_socket().map_or(user, |socket| socket.gid());
        let program = self.dir.with_file_name("probegate");
        let become_user = format!("setpriv --reuid {user} --regid {group} --clear-groups");
        format!("{become_user} env HOME={} {}", utf8(&self.aside), utf8(&program))
    }

    /// `arguments` are split as a shell would; `--sysroot` is added where there is one to use.
    pub fn command(&self, arguments: &str) -> Command {
        let mut words = shlex::split(arguments).unwrap();
        if ["run", "shell", "plan", "doctor", "repro", "profile", "bisect"].contains(&&*words[0])
            && self.sysroot().exists()
        {
            words.splice(1..1, ["--sysroot".into(), utf8(&self.sysroot()).into()]);
        }
        let mut command = self.program(BIN);
        if let Some(user) = self.user {
            command = self.program(utf8(&self.dir.with_file_name("probegate")));
            command
                .uid(user)
                .gid(engine_socket().map_or(user, |socket| socket.gid()))
                .env("HOME", &self.aside);
        }
        command.args(words).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn spawn(&self, arguments: &str) -> Child {
        self.command(arguments).spawn().unwrap()
    }

    pub fn probegate(&self, arguments: &str) -> Outcome {
        Outcome::new(self.command(arguments).output().unwrap(), None)
    }

    /// Waits for a command that writes the run folder `out`, and checks that its reports agree.
    pub fn finish(&self, child: Child, out: &str) -> Outcome {
        Outcome::new(child.wait_with_output().unwrap(), Some(&self.dir.join(out)))
    }

    /// Runs a command with `--out OUT`.
    pub fn run_to(&self, out: &str, arguments: &str) -> Outcome {
        self.finish(self.spawn(&format!("{arguments} --out {out}")), out)
    }

    /// `probegate run` into `out`.
    pub fn run(&self, flags: &str) -> Outcome {
        self.run_to("out", &format!("run {flags}"))
    }

    /// The volumes and images that a run's process made and that are still there.
    pub fn volumes_and_images(&self, pid: u32) -> usize {
        let volumes = "docker volume ls --filter label=probegate.owner --format '{{.Label \"probegate.owner\"}}'";
        let images = "docker images -q --filter dangling=true --filter label=probegate.owner | xargs -r docker inspect -f '{{index .Config.Labels \"probegate.owner\"}}' || true";
        let all = self.sh(&format!("{volumes}; {images}"));
        all.lines().filter(|owner| owner.split('-').nth(3) == Some(&pid.to_string())).count()
    }

    /// The containers that a run's process made and that are still there.
    pub fn containers(&self, pid: u32) -> Vec<String> {
        let all = self.sh("docker ps -a --filter label=probegate.owner --format '{{.ID}} {{.Label \"probegate.owner\"}}'");
        let is_its = |line: &&str| line.split('-').nth(3) == Some(&pid.to_string());
        all.lines().filter(is_its).map(|line| line[..12].to_owned()).collect()
    }
}
