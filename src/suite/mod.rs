//! Reads a suite file, and turns it into jobs for `plan/`.
//!
//! `load` runs the stages. `tree` parses the YAML and remembers where each key is. `expand`
//! replaces architectures, matrices and variables. `typed` fills in the types of `model`, and
//! `validate` checks the rules that involve several keys. Later, `resolve` pairs each probe or
//! gate with a target. `stored` reads the suite of a run folder.

mod brackets;
mod dropped;
mod error;
mod expand;
mod expect;
mod file;
mod glob;
mod job;
mod load;
mod masked;
mod matrix;
mod model;
mod mount;
mod names;
mod place;
mod profiling;
mod release;
mod resolve;
mod scalar;
mod shapes;
mod source_rules;
mod stored;
mod substitute;
mod tree;
mod typed;
mod units;
mod validate;
mod values;
mod vars;
mod work;

pub use error::SuiteError;
pub use expect::{
    ArrayExpect, CodeExpect, CodeKernelExpect, JunitExpect, KernelExpect, MetricExpect,
    MetricLimits, Resource,
};
pub use file::SuiteFile;
pub use glob::Glob;
pub use job::{Baseline, Job, Kind};
pub use masked::MIN_SECRET_LENGTH;
pub use model::{Build, Container, Limits, Suite, Target};
pub use mount::{CachePlace, Mount, WORKSPACE};
pub use names::Map;
pub use profiling::{Counters, Passes, TraceFormat};
pub use release::Release;
pub use shapes::{Bounds, Count, EnvValue, FromEnv, TextPattern};
pub use source_rules::{ListSource, NO_SOURCE, SourceRules};
pub use units::{GpuTime, Slowdown};
pub use validate::check_env_name;
pub use values::{Iterations, Pattern, Size, Time, WorkPath};
pub use vars::Values;
pub use work::{DOCKER_ARCHIVE, Need, Origin, Preparation, Profile, Work, is_image_file, is_sif};

pub fn schema() -> schemars::Schema {
    schemars::schema_for!(Suite)
}
