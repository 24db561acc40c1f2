//! Writes the shell commands that run a job under Apptainer. It uses the same `launch` code
//! as a real step does.

use std::path::{Path, PathBuf};

use super::image::Source;
use super::launch::{self, Exec, PASS_IN};
use crate::backend::workspace::Bind;
use crate::backend::{Reproduction, Site, Transcript, script};
use crate::plan::{Step, prepare_step};
use crate::suite::{EnvValue, Job};
use crate::text::{command, quote};

fn launch_of(site: &Site, job: &Job, mut binds: Vec<Bind>) -> Exec {
    let name = job.work.origin.image().unwrap_or("IMAGE");
    binds.extend(launch::declared_binds(site, &job.work.container));
    let image = Source::parse(&site.folder, name).argument();
    Exec { binds, settings: job.work.container.clone(), ..Exec::of(image) }
}

/// `APPTAINERENV_NAME="$FROM" `, which passes a secret in without holding it.
fn pass_in(name: &str, value: &EnvValue) -> String {
    match value {
        EnvValue::Secret(secret) => format!(r#"{PASS_IN}{name}="${}" "#, secret.from_env),
        EnvValue::Text(text) => format!("{PASS_IN}{name}={} ", quote(text)),
    }
}

/// The commands run in `$root`, so their paths are relative.
pub fn transcript(reproduction: &Reproduction) -> Transcript {
    let Reproduction { site, job, main, .. } = reproduction;
    let mut binds = Bind::of_sandbox(Path::new("."));
    let mut folders = Vec::from(["layer/upper", "layer/work"].map(String::from));
    // A reproduction gets empty caches, which last from `prepare` to the job.
    for (number, place) in job.work.caches.values().enumerate() {
        folders.push(format!("cache-{number}"));
        binds.push(Bind::new(format!("./cache-{number}"), place.to_string()));
    }
    let mut lines = vec![
        format!(r#"{} | tar -x -C "$root""#, reproduction.pack_line()),
        r#"cd "$root""#.into(),
        format!("mkdir -p {}", command(folders)),
        r#"printf '127.0.0.1 localhost %s\n::1 localhost\n' "$(uname -n)" >hosts"#.into(),
    ];
    let line = |step: &Step| {
        let mut launch = launch_of(site, job, binds.clone());
        launch::bind_hosts(&mut launch.binds, "./hosts");
        launch.own_layer = Some(PathBuf::from("./layer"));
        let stale = script::stale_by_name(step, job);
        let words = launch.step_words(site, step, &reproduction.gpus_of(step), &stale);
        let secrets = launch::secrets_of(step).enumerate();
        let secrets = secrets.map(|(at, (_, value))| pass_in(&launch::secret_variable(at), value));
        secrets.collect::<String>() + &command(words)
    };
    if let Some(prepare) = prepare_step(job) {
        lines.push(line(&prepare));
    }
    let run = vec![format!("status=0; {} || status=$?", line(main))];
    Transcript { prepare: lines, run, tidy: Vec::new() }
}
