//! A file for each format, all made from one result type.

mod detail;
pub mod github;
pub mod html;
pub mod json;
pub mod junit;
pub mod markdown;
mod model;
pub mod terminal;

pub use detail::Detail;
pub use model::{JobEntry, Report, Run, SCHEMA, repro_line};
