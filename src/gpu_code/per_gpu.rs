//! Some packages ship one file for each GPU, and pick one as they run. rocBLAS has
//! `library/Kernels-gfx942.hsaco`, and aiter has `hsa/gfx942/gemm.co`. This says which of such
//! files belong together, for the `code` check and for `changes`.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use super::CodeFile;

static GPU_NAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"gfx[0-9][0-9a-zA-Z]*(-strict|(-[0-9])?-generic)?([-_:](xnack|sramecc)[+-])*")
        .unwrap()
});

/// The text with any GPU's name cut down to `gfx`, so that it is the same for each GPU.
pub fn without_gpu_names(text: &str) -> Cow<'_, str> {
    GPU_NAME.replace_all(text, "gfx")
}

impl CodeFile {
    /// The set that this file belongs to, if its code is all picked as the program runs. That is
    /// its folder, or the one above any folder that is named for its GPU. A program that embeds such
    /// code is a set by itself.
    pub fn set(&self) -> Option<&str> {
        if self.bundles.iter().any(|bundle| !bundle.is_loaded_on_demand && bundle.has_kernels()) {
            return None;
        }
        if !self.is_bare {
            return Some(&self.path);
        }
        // A wheel's own name may have a GPU in it.
        let start = self.path.find(".whl!").unwrap_or(0);
        let mut named = Vec::new();
        let mut at = start;
        for part in self.path[start..].split(['/', '!']) {
            if GPU_NAME.is_match(part) {
                named.push((at, part));
            }
            at += part.len() + 1;
        }
        // A folder such as `build-gfx90a-gfx942` or `dist-gfx94X` may hold several sets.
        let is_own =
            |name: &str| self.objects().any(|it| name.starts_with(it.target.processor.as_str()));
        let own =
            named.iter().find(|(_, part)| GPU_NAME.find_iter(part).all(|it| is_own(it.as_str())));
        let name = own.or(named.last()).map_or(self.path.len(), |(at, _)| *at);
        Some(self.path[..name].rfind(['/', '!']).map_or("", |end| &self.path[..end]))
    }
}
