//! The back end that runs each step in a container. Nothing outside this folder knows bollard.

mod backend;
mod container;
mod context;
mod engine;
mod image;
mod labels;
mod login;
mod output;
mod overlay;
mod sandbox;
mod shell;
pub mod spec;

pub use backend::Containers;
pub use engine::Engine;
pub use image::tag;
