//! The types of a job's `expect` and `baseline` keys, which the checks in `check/` read. Doc
//! comments here become the JSON Schema's descriptions.

use schemars::JsonSchema;
use serde::Deserialize;

use super::Glob;
use super::names::Map;
use super::shapes::{Bounds, Count, TextPattern};
use super::units::{GpuTime, Slowdown};
use super::values::{Pattern, WorkPath};
use crate::gpu_code::TargetId;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ProbeExpect {
    /// The number of dispatches inside the region.
    pub dispatches: Option<Count>,
    /// The number of ranges that match the region.
    pub ranges: Option<Count>,
    /// The number of processes that dispatched a kernel.
    pub processes: Option<Count>,
    /// The number of GPUs that ran a dispatch inside the region.
    pub gpus: Option<Count>,
    /// What one kernel must do. Bounds apply to each of its dispatches inside the region.
    pub kernels: Map<KernelExpect>,
    /// Text in stdout and stderr.
    pub output: Option<OutputExpect>,
    /// A number in stdout or stderr.
    pub metrics: Map<MetricExpect>,
    /// The range of a counter's values, each summed over its hardware instances.
    pub counters: Map<Bounds<f64>>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KernelExpect {
    /// Searched for in each kernel's name.
    #[serde(rename = "match")]
    pub pattern: Pattern,
    /// The number of its dispatches inside the region.
    pub inside: Option<Count>,
    /// The number of its other dispatches.
    pub outside: Option<Count>,
    /// For a kernel that must never run, an example of its name.
    pub absent: Option<String>,
    /// Vector registers for each work-item, without accumulation registers.
    pub vgpr: Option<Count>,
    /// Scalar registers for each wave.
    pub sgpr: Option<Count>,
    /// Bytes of shared memory for each workgroup, with what the launch adds.
    pub lds: Option<Count>,
    /// Bytes of scratch memory for each work-item.
    pub scratch: Option<Count>,
    /// Their median time on the GPU, with a unit, such as `2ms` or `50us`.
    pub median: Option<Bounds<GpuTime>>,
}

/// What a kernel uses of a GPU, by the key that bounds it. Only compiled code shows the last two.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Resource {
    Vgpr,
    Sgpr,
    Lds,
    Scratch,
    Spills,
    Waves,
}

impl Resource {
    pub const TRACED: [Self; 4] = [Self::Vgpr, Self::Sgpr, Self::Lds, Self::Scratch];
}

fn those_set<const N: usize>(all: [(Resource, Option<Count>); N]) -> Vec<(Resource, Count)> {
    all.into_iter().filter_map(|(resource, bounds)| Some((resource, bounds?))).collect()
}

impl KernelExpect {
    pub fn resources(&self) -> Vec<(Resource, Count)> {
        use Resource::{Lds, Scratch, Sgpr, Vgpr};
        those_set([(Vgpr, self.vgpr), (Sgpr, self.sgpr), (Lds, self.lds), (Scratch, self.scratch)])
    }

    /// Whether it bounds anything but time.
    pub fn bounds_a_count(&self) -> bool {
        self.inside.is_some() || self.outside.is_some() || !self.resources().is_empty()
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MetricExpect {
    /// Its first group is the number. There must be a match, and every match must be in range.
    pub regex: Pattern,
    /// The lowest value allowed.
    pub min: Option<f64>,
    /// The highest value allowed. With no bound, the number is only recorded.
    pub max: Option<f64>,
}

impl MetricExpect {
    pub fn bounds(&self) -> Bounds<f64> {
        Bounds { min: self.min, max: self.max }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BaselineExpect {
    /// The target that every other is compared with.
    pub target: String,
    /// For a probe, how much longer its kernels may take.
    pub max_slowdown: Option<Slowdown>,
    /// How many rounds to time; 6 to 60 by default, as the noise requires.
    pub rounds: Option<Count>,
    /// Limits on one of the job's `expect.metrics`. The check is `baseline.NAME`.
    #[serde(default)]
    pub metrics: Map<MetricLimits>,
    /// A file of arrays that the job saves. An element `a` must lie within `atol + rtol * |b|` of
    /// the baseline's `b`. The check is `array.NAME`.
    #[serde(default)]
    pub arrays: Map<ArrayExpect>,
}

impl BaselineExpect {
    pub fn takes_rounds(&self) -> bool {
        self.max_slowdown.is_some() || !self.metrics.is_empty()
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MetricLimits {
    /// How far it may fall below the baseline's, as for a throughput.
    pub max_drop: Option<Slowdown>,
    /// How far it may rise above the baseline's, as for a latency or an error.
    pub max_rise: Option<Slowdown>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ArrayExpect {
    /// An `.npy`, `.npz` or `.safetensors` file.
    pub path: WorkPath,
    /// The relative tolerance; 0 by default.
    #[serde(default)]
    pub rtol: f64,
    /// The absolute tolerance; 0 by default.
    #[serde(default)]
    pub atol: f64,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CodeExpect {
    /// The files or folders to read, as they stand after the gate.
    pub files: Vec<Glob>,
    /// The architectures that must have code; the job's `gpu.arch` by default.
    pub archs: Option<Vec<TargetId>>,
    /// Bounds on every matching kernel. The check is `code.NAME`.
    #[serde(default)]
    pub kernels: Map<CodeKernelExpect>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CodeKernelExpect {
    /// Searched for in each kernel's name and symbol. Each architecture must have a match.
    #[serde(rename = "match")]
    pub pattern: Pattern,
    /// Kernels that the bounds leave out. It must match one of those that `match` finds.
    pub except: Option<Pattern>,
    /// Vector registers for each work-item, with the accumulation registers from gfx90a on.
    pub vgpr: Option<Count>,
    /// Scalar registers for each wave.
    pub sgpr: Option<Count>,
    /// Bytes of shared memory for each workgroup, without what a launch adds.
    pub lds: Option<Count>,
    /// Bytes of scratch memory for each work-item.
    pub scratch: Option<Count>,
    /// Vector and scalar registers that were spilled, together.
    pub spills: Option<Count>,
    /// How many waves its vector registers and static LDS allow on one SIMD.
    pub waves: Option<Count>,
}

impl CodeKernelExpect {
    pub fn resources(&self) -> Vec<(Resource, Count)> {
        those_set([
            (Resource::Vgpr, self.vgpr),
            (Resource::Sgpr, self.sgpr),
            (Resource::Lds, self.lds),
            (Resource::Scratch, self.scratch),
            (Resource::Spills, self.spills),
            (Resource::Waves, self.waves),
        ])
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GateExpect {
    /// A JUnit report that the gate writes, in which no test may fail.
    pub junit: Option<JunitExpect>,
    /// The first header of a kernel report on stdout must be scoped.
    pub header: Option<HeaderExpect>,
    /// Text in stdout and stderr.
    pub output: Option<OutputExpect>,
    /// Flags in a help text. They match whole, so `--nodes` is not found in `--list-nodes`.
    pub flags: Option<FlagsExpect>,
    /// Files that the job must write, none of them empty. A glob must match at least one.
    pub files: Option<Vec<WorkPath>>,
    /// Compiled GPU code that must be there.
    pub code: Option<CodeExpect>,
    /// A number in stdout or stderr.
    pub metrics: Map<MetricExpect>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct JunitExpect {
    /// The report, or a glob for several that are read together.
    pub path: WorkPath,
    /// How many tests must pass; 1 by default.
    pub min_passed: Option<usize>,
    /// How many tests may skip; any number by default.
    pub max_skipped: Option<usize>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HeaderExpect {
    /// The region that the header must name.
    pub region: String,
    /// No dispatch is expected outside the region.
    #[serde(default)]
    pub all_inside: bool,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct OutputExpect {
    /// What it must print.
    pub matches: Vec<TextPattern>,
    /// What it must not print.
    pub lacks: Vec<TextPattern>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct FlagsExpect {
    /// The flags that must be there.
    pub has: Vec<String>,
    /// The flags that must not.
    pub lacks: Vec<String>,
}
