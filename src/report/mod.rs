//! A file for each format, all made from one view of a run's results.

mod causes;
mod detail;
mod follow;
mod github;
pub mod html;
pub mod junit;
pub mod markdown;
mod model;
pub mod notes;
pub mod printer;
mod signature;
pub mod terminal;

pub use detail::Detail;
pub use follow::follow;
pub use model::{JobView, Report, repro_line};
