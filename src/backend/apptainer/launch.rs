//! Builds the `apptainer exec` command that starts one step. Its flags show the container no more
//! of this machine than Docker would. `sandbox` runs the command, and `commands` prints it.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use tokio::process::Command;

use crate::backend::Site;
use crate::backend::container_rules::gpus_to_pass;
use crate::backend::script::{self, Layout};
use crate::backend::workspace::{Access, Bind};
use crate::machine::Gpu;
use crate::outcome::Fault;
use crate::plan::Step;
use crate::suite::{Container, EnvValue, WORKSPACE};
use crate::text::{self, quote};

pub const PROGRAM: &str = "apptainer";
/// Apptainer gives a container the variables that have this prefix, without it.
pub const PASS_IN: &str = "APPTAINERENV_";
/// `init.sh` writes this file, from a sandbox's root, just before it starts the step.
pub const STARTED: &str = "probegate/started";
pub const HOSTS: &str = "/etc/hosts";
const INIT: &str = include_str!("init.sh");
/// Where a device is bound if the container knows it by another name than this machine does.
const RENAMED_DEVICES: &str = "/.probegate-devices";
/// How many of Apptainer's last lines an error quotes.
const ERROR_LINES: usize = 3;

/// They keep out the user's home, environment, processes and devices, and the site's own mounts.
const ISOLATION: &str = "--userns --contain --pid --cleanenv --no-init --no-eval --no-mount home,tmp,cwd,hostfs,bind-paths";
/// They make the user root in the container, with no help from the administrator.
const AS_ROOT: &str = "--fakeroot --ignore-subuid --ignore-fakeroot-command";

#[derive(Default)]
pub struct Exec {
    pub image: String,
    /// What `prepare` wrote outside the workspace.
    pub prepared_layer: Option<PathBuf>,
    /// Takes what the step writes outside the workspace. Without one, that is kept in memory.
    pub own_layer: Option<PathBuf>,
    pub binds: Vec<Bind>,
    pub settings: Container,
    /// Whether a person types at the step, so that its input must stay open.
    pub is_attended: bool,
}

/// A device node, and its name in the container.
struct Device {
    here: PathBuf,
    inside: PathBuf,
}

impl Exec {
    pub fn of(image: String) -> Self {
        Self { image, ..Self::default() }
    }

    /// `apptainer exec … PROGRAM`.
    pub fn words(&self, program: &[String]) -> Vec<String> {
        let mut words = Vec::from([PROGRAM, "--silent", "exec"].map(String::from));
        let mut add = |flags: &[&str]| words.extend(flags.iter().map(|&flag| flag.to_owned()));
        add(&Vec::from_iter(ISOLATION.split(' ')));
        if !rustix::process::geteuid().is_root() {
            add(&Vec::from_iter(AS_ROOT.split(' ')));
        }
        if self.settings.ipc.as_deref() == Some("host") {
            add(&["--bind", "/dev/shm"]);
        } else {
            add(&["--ipc"]);
        }
        if self.settings.network.as_deref() == Some("none") {
            add(&["--net", "--network", "none"]);
        }
        if let Some(layer) = &self.prepared_layer {
            add(&["--overlay", &format!("{}:ro", layer.display())]);
        }
        match &self.own_layer {
            Some(layer) => add(&["--overlay", &layer.display().to_string()]),
            None => add(&["--writable-tmpfs"]),
        }
        for bind in &self.binds {
            add(&["--mount", &option(bind)]);
        }
        let has_workspace = self.binds.iter().any(|bind| bind.place == Path::new(WORKSPACE));
        add(&["--cwd", if has_workspace { WORKSPACE } else { "/" }, &self.image]);
        words.extend_from_slice(program);
        words
    }

    /// The whole command line of a step. The nth of [`secrets_of`] must be in [`secret_variable`].
    pub fn step_words(
        mut self,
        site: &Site,
        step: &Step,
        gpus: &[Gpu],
        stale: &[String],
    ) -> Vec<String> {
        let step = &mut step.clone();
        let links = self.add_devices(site, step, gpus);
        let places = self.binds.iter().map(|bind| bind.place.to_string_lossy());
        let variables = [
            ("STARTED", format!("/{STARTED}")),
            ("PLACES", text::command(places)),
            ("LINKS", text::command(links)),
            ("EXPORTS", exports(step)),
            ("ATTENDED", if self.is_attended { "yes" } else { "" }.into()),
        ];
        let variables = variables.map(|(name, value)| (name.to_owned(), value));
        let layout = Layout { root: "", in_container: true, stale, with_git: site.source.with_git };
        let own = script::command_line(step, &layout);
        self.words(&script::sh(&variables, &[INIT], &own))
    }

    /// Apptainer binds a node under /dev only at its own path. Any other is bound elsewhere, and this
    /// returns that place and the node's name by turns, for `init.sh` to link. It may give the step masks.
    fn add_devices(&mut self, site: &Site, step: &mut Step, gpus: &[Gpu]) -> Vec<String> {
        let nodes = site.machine.nodes(&gpus_to_pass(site, step, gpus)).into_iter();
        let mut devices: Vec<_> =
            nodes.map(|(here, inside)| Device { here, inside: inside.into() }).collect();
        for declared in &self.settings.devices {
            let mut paths = declared.split(':').filter(|part| part.starts_with('/'));
            let Some(here) = paths.next() else { continue };
            devices.push(Device { here: here.into(), inside: paths.next().unwrap_or(here).into() });
        }
        let mut links = Vec::new();
        for (number, Device { here, inside }) in devices.into_iter().enumerate() {
            let mut place = here.clone();
            if !here.starts_with("/dev") {
                place = Path::new(RENAMED_DEVICES).join(number.to_string());
            }
            if place != inside {
                links.push(place.display().to_string());
                links.push(inside.display().to_string());
            }
            self.binds.push(Bind::new(here, place));
        }
        links
    }
}

/// The lines of a step's `/etc/hosts`. Images leave that file empty, and with the site's mounts goes
/// Apptainer's own, but torchrun and gloo look up both of these names.
pub fn hosts() -> String {
    format!("127.0.0.1 localhost {}\n::1 localhost\n", crate::machine::host_name())
}

/// Makes `file` the step's `/etc/hosts`, unless the suite mounts its own.
pub fn bind_hosts(binds: &mut Vec<Bind>, file: impl Into<PathBuf>) {
    if !binds.iter().any(|bind| Path::new(HOSTS).starts_with(&bind.place)) {
        binds.push(Bind { access: Access::ReadOnly, ..Bind::new(file.into(), HOSTS) });
    }
}

/// The suite's `container.mounts`, each before those that lie in it.
pub fn declared_binds(site: &Site, settings: &Container) -> Vec<Bind> {
    let mut binds = Vec::new();
    for mount in &settings.mounts {
        let access = if mount.is_read_only() { Access::ReadOnly } else { Access::ReadWrite };
        binds.push(Bind { access, ..Bind::new(site.in_full(mount).source, mount.place()) });
    }
    binds.sort_by(|a, b| a.place.cmp(&b.place));
    binds
}

/// The value of `--mount`, which is a line of CSV.
fn option(bind: &Bind) -> String {
    let field = |key: &str, path: &Path| {
        let field = format!("{key}={}", path.display());
        if field.contains([',', '"']) {
            format!("\"{}\"", field.replace('"', "\"\""))
        } else {
            field
        }
    };
    let access = if bind.access == Access::ReadOnly { ",ro" } else { "" };
    format!("type=bind,{},{}{access}", field("src", &bind.source), field("dst", &bind.place))
}

/// The step's variables that are secrets. They stay off the command line, which other users can read.
pub fn secrets_of(step: &Step) -> impl Iterator<Item = (&String, &EnvValue)> {
    step.env.iter().filter(|(_, value)| matches!(value, EnvValue::Secret(_)))
}

pub fn secret_variable(number: usize) -> String {
    format!("PROBEGATE_SECRET_{number}")
}

/// Shell code that sets the step's variables. Apptainer's own `--env` refuses some, such as HOME.
/// See <https://github.com/apptainer/apptainer/issues/388>.
fn exports(step: &Step) -> String {
    let mut lines = Vec::new();
    for (name, value) in &step.env {
        if let EnvValue::Text(text) = value {
            lines.push(format!("export {name}={}", quote(text)));
        }
    }
    for (number, (name, _)) in secrets_of(step).enumerate() {
        let carrier = secret_variable(number);
        lines.push(format!(r#"export {name}="${carrier}"; unset {carrier}"#));
    }
    lines.join("; ")
}

/// It gets none of the user's `APPTAINER_` variables, which could add mounts or variables.
pub fn command(words: &[String]) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).current_dir("/").env_clear();
    for name in ["PATH", "HOME", "TMPDIR"] {
        if let Some(value) = std::env::var_os(name) {
            command.env(name, value);
        }
    }
    command
}

/// Makes a folder that `--overlay` can write in, and returns the part that holds the files.
pub fn make_layer(folder: &Path) -> io::Result<PathBuf> {
    let upper = folder.join("upper");
    std::fs::create_dir_all(&upper)?;
    std::fs::create_dir_all(folder.join("work"))?;
    Ok(upper)
}

/// Runs one of Apptainer's commands, and returns what it printed.
pub async fn output_of(command: &mut Command) -> Result<String, Fault> {
    let output = command.stdin(Stdio::null()).kill_on_drop(true).output().await.map_err(|error| {
        Fault::runner(format!(
            "cannot run `{PROGRAM}`: {error}; put it on the PATH, as with `module load apptainer`"
        ))
    })?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    let said = text::uncolour(&output.stderr);
    let lines: Vec<_> = said.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    let last = &lines[lines.len().saturating_sub(ERROR_LINES)..];
    Err(Fault::runner(format!("Apptainer failed: {}", text::clip(&last.join(" "), 600))))
}
