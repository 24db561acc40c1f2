//! Reads compiled AMD GPU code, with no GPU and no ROCm. `probegate kernels` and the `code` check
//! use it.
//!
//! A library or a program holds bundles, one for each source file (`bundle`). A bundle holds a code
//! object for each target, whose notes describe its kernels (`code_object`). `files` finds those in
//! folders, wheels and archives, and `target` has HIP's rules for which one a GPU loads.

mod bundle;
mod changes;
mod code_object;
mod descriptors;
mod embedded;
mod files;
#[cfg(test)]
mod fuzz;
mod kpack;
mod lost;
mod notes;
mod per_gpu;
mod problem;
mod target;
mod waves;
mod window;

pub use changes::{Change, changes};
pub use files::read;
pub use per_gpu::without_gpu_names;
use serde::Serialize;
pub use target::TargetId;

/// One file that has GPU code, or may have some that we cannot read.
#[derive(Clone, Debug, Default)]
pub struct CodeFile {
    /// For a member of a wheel or an archive, that file's path, `!` and then the member's.
    pub path: String,
    pub bundles: Vec<Bundle>,
    /// Code that it has, and that is not among `bundles`.
    pub unread: Option<Unread>,
    /// It is GPU code alone, with no program or library round it.
    pub is_bare: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Unread {
    /// TheRock's build moved it to the kpack archives at these places, under the name `binary`.
    InKpack { binary: String, places: Vec<String> },
    /// It is in this form, which has no kernels' resources or which we do not read.
    Form(String),
    /// Its data has a code object that we cannot read, as ROCm's own runtime does for old GPUs.
    Embedded,
    /// The file is of this kind, which we do not open. It may have no GPU code at all.
    Unopened(&'static str),
}

impl std::fmt::Display for Unread {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::InKpack { places, .. } => {
                write!(f, "its GPU code is in kpack archives, at {}", places.join(" or "))
            }
            Self::Form(form) => write!(f, "its GPU code is {form}, which probegate cannot read"),
            Self::Embedded => write!(f, "it embeds a code object that probegate cannot read"),
            Self::Unopened(kind) => {
                write!(f, "it is {kind}, which probegate does not open, and may have GPU code")
            }
        }
    }
}

/// The same kernels for several targets. HIP loads one code object from each bundle.
#[derive(Clone, Debug, Default)]
pub struct Bundle {
    pub objects: Vec<CodeObject>,
    /// In a kpack archive: the library that it was taken from, and its number there after a `#`.
    pub taken_from: Option<String>,
    /// The program picks it as it runs. HIP loads any other bundle, whatever the GPU.
    pub is_loaded_on_demand: bool,
}

#[derive(Clone, Debug)]
pub struct CodeObject {
    pub target: TargetId,
    pub kernels: Vec<Kernel>,
}

#[derive(Clone, Debug)]
pub struct Kernel {
    pub symbol: String,
    pub resources: Resources,
}

/// What a kernel uses, as its code object gives it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Resources {
    /// Vector registers. From gfx90a on, they include `agpr`.
    pub vgpr: u64,
    /// Accumulation registers.
    pub agpr: u64,
    /// Scalar registers.
    pub sgpr: u64,
    /// Bytes of static local data share.
    pub lds: u64,
    /// Bytes of scratch memory for each work-item.
    pub scratch: u64,
    /// Spilled vector registers.
    pub vgpr_spills: u64,
    /// Spilled scalar registers.
    pub sgpr_spills: u64,
    /// The most waves on one SIMD; `None` for an unknown GPU.
    pub waves: Option<u64>,
}

impl Resources {
    pub fn spills(&self) -> u64 {
        self.vgpr_spills.saturating_add(self.sgpr_spills)
    }
}

impl CodeFile {
    pub fn is_unopened(&self) -> bool {
        matches!(self.unread, Some(Unread::Unopened(_)))
    }

    pub fn objects(&self) -> impl Iterator<Item = &CodeObject> {
        self.bundles.iter().flat_map(|bundle| &bundle.objects)
    }

    pub fn targets(&self) -> std::collections::BTreeSet<&TargetId> {
        self.objects().map(|object| &object.target).collect()
    }
}

impl Bundle {
    fn loaded_on_demand(objects: Vec<CodeObject>) -> Self {
        Self { objects, taken_from: None, is_loaded_on_demand: true }
    }

    pub fn has_kernels(&self) -> bool {
        self.objects.iter().any(|object| !object.kernels.is_empty() || object.target.is_spirv())
    }

    /// The code object that HIP would load on this GPU, if there is one.
    pub fn object_for(&self, gpu: &TargetId) -> Option<&CodeObject> {
        let fitting = self.objects.iter().filter_map(|it| Some((it.target.fit_for(gpu)?, it)));
        fitting.max_by_key(|(fit, _)| *fit).map(|(_, object)| object)
    }
}

/// A kernel's name as C++ has it, or its symbol if that is not mangled.
pub fn demangle(symbol: &str) -> String {
    // A short name such as `f` would be read as a type.
    if !symbol.starts_with("_Z") {
        return symbol.to_owned();
    }
    let parsed = cpp_demangle::Symbol::new(symbol).ok();
    parsed.and_then(|parsed| parsed.demangle().ok()).unwrap_or_else(|| symbol.to_owned())
}
