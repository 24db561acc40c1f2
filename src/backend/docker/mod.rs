//! The back end that runs each step in a container. Nothing outside this folder knows bollard.

mod backend;
mod build;
mod build_log;
mod cache;
mod client;
mod container;
mod context;
mod dockerfile;
mod engine;
mod image;
mod labels;
mod login;
mod output;
mod overlay;
mod sandbox;
mod shell;
pub mod spec;
mod start;

pub use backend::Containers;
pub use build::tag;
pub use engine::Engine;
