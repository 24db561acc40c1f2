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
    /// Dispatches inside the region.
    pub dispatches: Option<Count>,
    /// Ranges that match the region.
    pub ranges: Option<Count>,
    /// Processes that dispatched a kernel.
    pub processes: Option<Count>,
    /// GPUs that ran a dispatch inside the region.
    pub gpus: Option<Count>,
    pub kernels: Map<KernelExpect>,
    /// Stdout and stderr together.
    pub output: Option<OutputExpect>,
    /// Numbers in the job's output.
    pub metrics: Map<MetricExpect>,
    /// The range of each counter's values.
    pub counters: Map<Bounds<f64>>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KernelExpect {
    /// Searched for in each kernel's name.
    #[serde(rename = "match")]
    pub pattern: Pattern,
    pub inside: Option<Count>,
    pub outside: Option<Count>,
    /// It must never run. The value is an example name that `match` would catch.
    pub absent: Option<String>,
    /// Vector registers, for each of its dispatches inside the region.
    pub vgpr: Option<Count>,
    /// Scalar registers.
    pub sgpr: Option<Count>,
    /// Bytes of local data share for each workgroup, with what the launch adds.
    pub lds: Option<Count>,
    /// Bytes of scratch memory for each work-item.
    pub scratch: Option<Count>,
    /// The median time of its dispatches inside the region.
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
    pub min: Option<f64>,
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
    /// For a probe: how much longer its kernels may take. The check is `speed`.
    pub max_slowdown: Option<Slowdown>,
    /// How many times each of the two runs; 6 to 60 by default, as the noise requires.
    pub rounds: Option<Count>,
    /// Limits on the job's `expect.metrics`. The checks are `baseline.NAME`.
    #[serde(default)]
    pub metrics: Map<MetricLimits>,
    /// Files of arrays that the job saves. The checks are `array.NAME`.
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

/// An element is close when |a - b| <= atol + rtol * |b|, where b is the baseline's.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ArrayExpect {
    /// An .npy, .npz or .safetensors file.
    pub path: WorkPath,
    /// 0 by default.
    #[serde(default)]
    pub rtol: f64,
    /// 0 by default.
    #[serde(default)]
    pub atol: f64,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CodeExpect {
    /// Libraries, programs, code objects, wheels or folders, as they stand after the gate.
    pub files: Vec<Glob>,
    /// The GPUs that HIP must find code for; the target's by default.
    pub archs: Option<Vec<TargetId>>,
    /// Bounds on kernels. The checks are `code.NAME`.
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
    /// Vector registers, with the accumulation registers from gfx90a on.
    pub vgpr: Option<Count>,
    pub sgpr: Option<Count>,
    /// Bytes of local data share, without what a launch adds.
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
    /// A JUnit report that the gate writes; its cases join ours.
    pub junit: Option<JunitExpect>,
    /// The first kernel report on stdout has a scoped header.
    pub header: Option<HeaderExpect>,
    /// Stdout and stderr together.
    pub output: Option<OutputExpect>,
    /// Whole flags in a help text.
    pub flags: Option<FlagsExpect>,
    /// Files that this job writes, none of them empty. A glob must match at least one.
    pub files: Option<Vec<WorkPath>>,
    /// Compiled GPU code. It needs no GPU.
    pub code: Option<CodeExpect>,
    /// Numbers in the job's output.
    pub metrics: Map<MetricExpect>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct JunitExpect {
    pub path: WorkPath,
    /// 1 by default.
    pub min_passed: Option<usize>,
    /// No limit by default.
    pub max_skipped: Option<usize>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HeaderExpect {
    pub region: String,
    /// Every dispatch is expected inside the region.
    #[serde(default)]
    pub all_inside: bool,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct OutputExpect {
    pub matches: Vec<TextPattern>,
    pub lacks: Vec<TextPattern>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct FlagsExpect {
    pub has: Vec<String>,
    pub lacks: Vec<String>,
}
