mod host;
mod outcome;
mod profiler;
mod suite;
mod text;
pub mod trace;
