mod suite;
mod text;
pub mod trace;
