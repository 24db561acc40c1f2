//! Decides which of the GPUs in `topology` this run may use. Environment variables, pod files and
//! `--gpus` can each limit them, and a GPU is ours only if every limit that is set allows it.
//! `execute` and `doctor` call it.

use std::str::FromStr;
use std::sync::LazyLock;

use regex::Regex;

use super::{Gpu, Machine};
use crate::text;

/// The first counts among the machine's GPUs; the others, among those that it leaves.
pub const MASKS: [&str; 3] =
    ["ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"];
const POD_DEVICES: &str = "etc/podinfo/gha-render-devices";
const POD_MASKS: &str = "etc/podinfo/gha-gpu-isolation-settings";
const BUILDKITE: &str = "BUILDKITE_AGENT_META_DATA_RENDER_DEVICES";

#[derive(Clone, Debug, strum::Display)]
pub enum Selector {
    #[strum(to_string = "{0}")]
    Index(usize),
    #[strum(to_string = "{0}")]
    Render(String),
    #[strum(to_string = "{0}")]
    Uuid(String),
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let word = text.trim().trim_start_matches("/dev/dri/");
        let lower = word.to_lowercase();
        let hex = lower.strip_prefix("gpu-").filter(|hex| u64::from_str_radix(hex, 16).is_ok());
        if let Ok(index) = word.parse() {
            Ok(Self::Index(index))
        } else if word.strip_prefix("renderD").is_some_and(|minor| minor.parse::<u32>().is_ok()) {
            Ok(Self::Render(word.into()))
        } else if let Some(hex) = hex {
            Ok(Self::Uuid(format!("GPU-{hex}")))
        } else {
            Err("write an index such as 0, a node such as renderD128, or a UUID (GPU-…)".into())
        }
    }
}

impl Selector {
    fn find<'a>(&self, among: &[&'a Gpu]) -> Result<Option<&'a Gpu>, String> {
        let mut all = among.iter().copied();
        match self {
            Self::Index(index) => Ok(all.nth(*index)),
            Self::Render(render) => Ok(all.find(|gpu| gpu.render == *render)),
            Self::Uuid(uuid) => {
                let has = |gpu: &&Gpu| gpu.uuid.as_ref().is_some_and(|own| own.starts_with(uuid));
                match &all.filter(has).collect::<Vec<_>>()[..] {
                    found @ ([] | [_]) => Ok(found.first().copied()),
                    shared => Err(format!(
                        "{uuid} is ambiguous: {} share it, as partitions of one card do; name one \
                         by its index",
                        names(shared)
                    )),
                }
            }
        }
    }
}

#[derive(Clone, Debug)]
pub struct Assignment {
    pub gpus: Vec<Gpu>,
    /// The limits that narrowed it.
    pub limits: Vec<String>,
}

fn names(gpus: &[&Gpu]) -> String {
    text::list(gpus.iter().map(|gpu| &gpu.render))
}

/// The runtime stops at the first entry that names no GPU, as `-1` is meant to make it.
fn mask<'a>(value: &str, among: &[&'a Gpu]) -> Result<Vec<&'a Gpu>, String> {
    let found =
        value.split(',').map_while(|entry| entry.parse::<Selector>().ok()?.find(among).transpose());
    found.collect()
}

/// One setting that limits our GPUs.
struct Limit<'a> {
    name: String,
    allowed: Vec<&'a Gpu>,
}

fn masks<'a>(
    all: &[&'a Gpu],
    from: &str,
    lookup: impl Fn(&str) -> Option<String>,
) -> Result<Vec<Limit<'a>>, String> {
    let mut among = all.to_vec();
    let mut limits = Vec::new();
    // HIP reads CUDA's mask only when its own is unset or empty.
    let overruled = match (lookup(MASKS[1]), lookup(MASKS[2])) {
        (Some(hip), _) if !hip.is_empty() => MASKS[2],
        (_, Some(_)) => MASKS[1],
        _ => "",
    };
    for name in MASKS.into_iter().filter(|&name| name != overruled) {
        let Some(value) = lookup(name) else { continue };
        let limit = format!("{name}={value}{from}");
        let left = mask(&value, &among).map_err(|problem| format!("{limit}: {problem}"))?;
        if name == MASKS[0] {
            among.clone_from(&left);
        }
        limits.push(Limit { name: limit, allowed: left });
    }
    Ok(limits)
}

/// The GPUs that `docker run` device flags name.
fn device_flags<'a>(flags: &str, all: &[&'a Gpu]) -> Vec<&'a Gpu> {
    static NODE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"renderD\d+").unwrap());
    let mut words = flags.split(|c: char| c.is_whitespace() || "=:,\"'".contains(c));
    let whole = words.any(|word| word.trim_end_matches('/') == "/dev/dri");
    let named = |gpu: &&Gpu| whole || NODE.find_iter(flags).any(|node| node.as_str() == gpu.render);
    all.iter().copied().filter(named).collect()
}

/// A pod file's text. One that is there but cannot be read must not count as no limit.
fn pod_file(machine: &Machine, name: &str) -> Result<Option<String>, String> {
    match std::fs::read(machine.path(name)) {
        Ok(bytes) => Ok(Some(text::decode(&bytes))),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(format!("/{name} says which GPUs are ours, and cannot be read: {error}")),
    }
}

/// The last value that a pod's file of shell assignments gives to a variable.
fn assigned_value(file: &str, name: &str) -> Option<String> {
    let lines = file.lines().map(|line| line.trim().trim_start_matches("export "));
    let mut value = lines.filter_map(|line| line.strip_prefix(name)?.trim().strip_prefix('='));
    Some(value.next_back()?.trim().trim_matches(['"', '\'']).to_owned())
}

pub fn assign(machine: &Machine, asked: Option<&[Selector]>) -> Result<Assignment, String> {
    let visible = machine.gpus()?;
    let all: Vec<_> = visible.iter().collect();
    let variable = |name: &str| Some(std::env::var_os(name)?.to_string_lossy().into_owned());
    let mut limits = masks(&all, "", variable)?;
    if let Some(file) = pod_file(machine, POD_MASKS)? {
        let from = format!(" in /{POD_MASKS}");
        limits.extend(masks(&all, &from, |name| assigned_value(&file, name))?);
    }
    if let Some(flags) = pod_file(machine, POD_DEVICES)? {
        limits.push(Limit { name: format!("/{POD_DEVICES}"), allowed: device_flags(&flags, &all) });
    }
    if let Some(flags) = variable(BUILDKITE) {
        limits.push(Limit { name: BUILDKITE.to_owned(), allowed: device_flags(&flags, &all) });
    }

    let mut gpus = all.clone();
    gpus.retain(|gpu| limits.iter().all(|limit| limit.allowed.contains(gpu)));
    let mut limits: Vec<_> = limits.into_iter().map(|limit| limit.name).collect();
    let by = limits.join(" and ");
    if all.is_empty() {
        return Err("no GPU has a render node under /dev/dri; pass them to this container".into());
    } else if gpus.is_empty() {
        return Err(format!(
            "no GPU is assigned: {by} leave none of {}. Masks stack (HIP's and CUDA's count within \
             what ROCR's leaves), so set only one",
            all.len()
        ));
    }
    if let Some(asked) = asked {
        let mut chosen = Vec::new();
        for selector in asked {
            let found = selector.find(&all).map_err(|problem| format!("--gpus: {problem}"))?;
            let gpu = found
                .ok_or(format!("--gpus names a GPU that is not here; there are {}", names(&all)))?;
            if !gpus.contains(&gpu) {
                let render = &gpu.render;
                let ours = names(&gpus);
                return Err(format!("--gpus names {render}, but by {by} only {ours} are ours"));
            }
            chosen.push(gpu);
        }
        gpus.retain(|gpu| chosen.contains(gpu));
        limits.push("--gpus".into());
    }
    Ok(Assignment { gpus: gpus.into_iter().cloned().collect(), limits })
}
