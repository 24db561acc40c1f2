//! What a suite expects of a job. Doc comments here become the JSON Schema's descriptions.

use schemars::JsonSchema;
use serde::Deserialize;

use super::model::Map;
use super::shapes::{Bounds, Count, Sought};
use super::units::{GpuTime, Slowdown};
use super::values::{Pattern, WorkPath};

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

impl KernelExpect {
    /// Whether it bounds anything but time.
    pub fn bounds_a_count(&self) -> bool {
        [self.inside, self.outside, self.vgpr, self.sgpr, self.lds, self.scratch]
            .iter()
            .any(Option::is_some)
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
pub struct SpeedExpect {
    /// The target that every other is timed against.
    pub target: String,
    pub max_slowdown: Slowdown,
    /// How many times each of the two runs; 6 to 60 by default, as the noise requires.
    pub rounds: Option<Count>,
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
    pub matches: Vec<Sought>,
    pub lacks: Vec<Sought>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct FlagsExpect {
    pub has: Vec<String>,
    pub lacks: Vec<String>,
}
