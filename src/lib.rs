mod check;
mod evidence;
mod host;
mod outcome;
mod plan;
mod profiler;
mod suite;
mod text;
pub mod trace;
