//! Writes the shell commands that run a job on this machine itself.

use super::Host;
use super::surroundings::OF_HOME;
use crate::backend::commands::secret_assignments;
use crate::backend::script::{self, Layout};
use crate::backend::state::path_of;
use crate::backend::workspace::layout::{HOME, WORKSPACE};
use crate::backend::{Reproduction, Transcript};
use crate::machine::{Gpu, MASKS, add_masks};
use crate::plan::{Step, prepare_step};
use crate::suite::{CachePlace, EnvValue, Map};
use crate::text::{command, quote};

const TMP: &str = "probegate/tmp";
/// A variable that every process of a step inherits, by which those that it leaves behind are found.
const MARK: &str = r#"PROBEGATE_SANDBOX="$root""#;

/// The step's variables, with the masks for its GPUs. Any mask of this process must be unset.
pub fn variables(step: &Step, gpus: &[Gpu]) -> Map<EnvValue> {
    let mut env = step.env.clone();
    if !step.emulated {
        add_masks(&mut env, &Vec::from_iter(gpus.iter().map(|gpu| gpu.index)));
    }
    env
}

/// `env … PROGRAM`. It names secrets but holds none.
fn with_environment(step: &Step, gpus: &[Gpu], program: &[String]) -> String {
    let env = variables(step, gpus);
    let mut words = vec!["env".to_owned()];
    for mask in MASKS.into_iter().filter(|mask| !env.contains_key(*mask)) {
        words.extend(["-u".into(), mask.into()]);
    }
    for (name, value) in &env {
        if let EnvValue::Text(text) = value {
            words.push(format!("{name}={text}"));
        }
    }
    secret_assignments(&step.env) + &command(words.iter().chain(program))
}

pub fn transcript(host: Host, reproduction: &Reproduction) -> Transcript {
    let job = reproduction.job;
    let line = |step: &Step| {
        let depth = 1 + step.workdir.iter().flat_map(|folder| folder.0.split('/')).count();
        let layout = Layout {
            root: &vec![".."; depth].join("/"),
            in_container: false,
            stale: &script::stale_by_name(step, job),
            with_git: reproduction.site.source.with_git,
        };
        let mut words =
            Vec::from_iter(reproduction.time_limit(step).split_whitespace().map(String::from));
        words.extend(script::command_line(step, &layout));
        let mut setup =
            format!(r#"cd "$root"/{WORKSPACE} && export GIT_CEILING_DIRECTORIES="$root" {MARK}"#);
        if host == Host::ForHostTargets {
            setup += &format!(
                r#" HOME="$root/{HOME}" TMPDIR="$root/{TMP}" && unset {}"#,
                OF_HOME.join(" ")
            );
        }
        format!("({setup} && {})", with_environment(step, &reproduction.gpus_of(step), &words))
    };
    let caches = job.work.caches.values().filter(|it| !matches!(it, CachePlace::Elsewhere(_)));
    let folders =
        caches.map(|place| path_of(place).to_string_lossy().into_owned()).chain([TMP.into()]);
    let mut prepare = vec![format!(r#"{} | tar -x -C "$root""#, reproduction.pack_line())];
    prepare.extend(folders.map(|folder| format!(r#"mkdir -p "$root"/{}"#, quote(&folder))));
    let end_leftovers = format!(
        "grep -lszxF {MARK} /proc/[0-9]*/environ | cut -d/ -f3 | xargs kill -KILL 2>/dev/null || :"
    );
    prepare.extend(prepare_step(job).into_iter().flat_map(|it| [line(&it), end_leftovers.clone()]));
    let run = vec![format!("status=0; {} || status=$?", line(&reproduction.main)), end_leftovers];
    Transcript { prepare, run, tidy: Vec::new() }
}
