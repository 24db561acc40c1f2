mod text;
pub mod trace;
