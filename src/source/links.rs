//! Resolves symbolic links within the source, and fixes those that would lead to another file in a
//! copy than in the checkout. `list` calls it on every listing.

use std::collections::VecDeque;
use std::path::{Component, Path, PathBuf};

use super::listing::{Entry, Listing};
use crate::text;
use crate::warning::Warning;

/// Linux gives up after as many.
const MAX_HOPS: usize = 40;

/// Follows the links on the way to `path`, within a tree whose links `target_of` knows. `None` if
/// it leaves the tree or loops.
pub fn resolve<'a>(path: &Path, target_of: impl Fn(&Path) -> Option<&'a Path>) -> Option<PathBuf> {
    let mut resolved = PathBuf::new();
    let mut hops = 0;
    let mut rest: VecDeque<_> = path.components().collect();
    while let Some(part) = rest.pop_front() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if resolved.pop() => {}
            Component::Normal(name) => match target_of(&resolved.join(name)) {
                None => resolved.push(name),
                Some(_) if hops == MAX_HOPS => return None,
                Some(target) => {
                    hops += 1;
                    for part in target.components().rev() {
                        rest.push_front(part);
                    }
                }
            },
            _ => return None,
        }
    }
    Some(resolved)
}

/// As [`resolve`], but a link at `path` itself is not followed.
pub fn locate<'a>(path: &Path, target_of: impl Fn(&Path) -> Option<&'a Path>) -> Option<PathBuf> {
    Some(resolve(path.parent()?, target_of)?.join(path.file_name()?))
}

fn resolve_in(listing: &Listing, path: &Path) -> Option<PathBuf> {
    resolve(path, |path| match listing.entries.get(path) {
        Some(Entry::Link(target)) => Some(target.as_path()),
        _ => None,
    })
}

/// Makes relative each link that reaches a file of the source by way of the checkout's own place,
/// and warns of those that lead to nothing in the copy.
pub fn fix(listing: &mut Listing) {
    let links = listing.entries.iter().filter(|(_, entry)| matches!(entry, Entry::Link(_)));
    let links: Vec<_> = links.map(|(path, _)| path.clone()).collect();
    let real = |listing: &Listing, link: &Path| listing.root.join(link).canonicalize().ok();
    for link in &links {
        let inside = real(listing, link).filter(|real| real.starts_with(&listing.root));
        let folder = listing.root.join(link.parent().unwrap_or(link));
        if resolve_in(listing, link).is_none()
            && let Some(relative) = inside.and_then(|real| pathdiff::diff_paths(real, folder))
        {
            let relative = if relative == Path::new("") { ".".into() } else { relative };
            listing.entries.insert(link.clone(), Entry::Link(relative));
        }
    }
    let mut outward = Vec::new();
    let mut uncopied = Vec::new();
    for link in &links {
        match resolve_in(listing, link) {
            None => outward.push(link.display()),
            Some(target) if target == Path::new("") || listing.entries.contains_key(&target) => {}
            Some(_) if real(listing, link).is_some() => uncopied.push(link.display()),
            Some(_) => {}
        }
    }
    for (links, where_to) in [(outward, "out of the source"), (uncopied, "to ignored files")] {
        if !links.is_empty() {
            listing.warnings.push(Warning::LinksNotFollowed { where_to, links: text::list(links) });
        }
    }
}
