//! Turns the suite's `tree` into one plain suite for each architecture, with no matrix or variable
//! left in it. It uses `vars`, `substitute` and `matrix`. Every value keeps its position in the
//! file.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use indexmap::IndexMap;

use super::matrix::{self, Globs, MAX_JOBS, Matrix};
use super::model::Lineage;
use super::substitute::{Scope, Variables};
use super::tree::{Node, Type, Value};
use super::typed::Problem;
use super::{ListSource, SourceRules, Suite, Values, vars};

pub(super) const JOB_SECTIONS: [&str; 2] = ["probes", "gates"];

/// The suite for the targets of one architecture.
#[derive(Clone, Debug)]
pub struct Variant {
    pub suite: Suite,
    pub tree: Node,
    /// For each job of a matrix, its name in the file.
    pub declared: HashMap<String, String>,
    /// By a job's name in the file, the keys of its matrix that it never uses.
    pub unused_keys: HashMap<String, Vec<String>>,
}

pub struct Expanded {
    pub variants: Vec<Variant>,
    /// By each target's whole name, in the file's order.
    pub targets: IndexMap<String, Lineage>,
    pub values: Values,
    pub decisive_vars: BTreeSet<String>,
}

/// What a `gpu` key says of architectures.
#[derive(Clone)]
struct Archs {
    names: Vec<String>,
    is_list: bool,
}

pub(super) fn arch_key(owner: &Node) -> Option<&Node> {
    owner.get("gpu")?.get("arch")
}

pub(super) fn is_list(node: &Node) -> bool {
    matches!(node.value, Value::List(_))
}

pub(super) fn children<'a>(
    root: &'a Node,
    section: &str,
) -> impl Iterator<Item = (&'a String, &'a Node)> {
    root.get(section).and_then(Node::entries).into_iter().flatten()
}

fn archs_of(owner: &Node, scope: Scope) -> Result<Option<Archs>, Problem> {
    let Some(node) = arch_key(owner) else { return Ok(None) };
    let node = scope.applied_to(node)?;
    let names: Vec<String> = if is_list(&node) { node.read()? } else { vec![node.read()?] };
    if names.is_empty() {
        return Err(Problem::at(&node, "list an architecture, such as gfx942"));
    }
    Ok(Some(Archs { names, is_list: is_list(&node) }))
}

/// Puts `arch` in the place of a list of architectures.
fn choose_arch(owner: &mut Node, arch: &str) {
    let node = owner.get_mut("gpu").and_then(|gpu| gpu.get_mut("arch"));
    if let Some(node) = node.filter(|node| is_list(node)) {
        node.value = Value::Scalar(arch.into(), Type::Substituted);
    }
}

fn source_rules(root: &Node, folder: &Path, scope: Scope) -> Result<SourceRules, Problem> {
    let value = |key| root.get(key).map(|node| scope.applied_to(node)).transpose();
    let source: String = match value("source")? {
        Some(node) => node.read()?,
        None => String::new(),
    };
    let include = match value("include")? {
        Some(node) => node.read()?,
        None => Vec::new(),
    };
    Ok(SourceRules { root: folder.join(source), with_git: false, include })
}

type TargetsByArch = IndexMap<Option<String>, IndexMap<String, Node>>;

struct SortedTargets {
    /// The targets' trees. Each architecture here becomes one [`Variant`].
    by_arch: TargetsByArch,
    /// By each target's whole name, in the file's order.
    lineages: IndexMap<String, Lineage>,
}

/// Gives each target once for each of its architectures.
fn sort_targets(root: &Node, scope: Scope) -> Result<SortedTargets, Problem> {
    let of_suite = archs_of(root, scope)?;
    let mut by_arch = TargetsByArch::new();
    let mut lineages = IndexMap::new();
    for (declared, node) in children(root, "targets") {
        let own = archs_of(node, scope)?;
        let archs = own.as_ref().or(of_suite.as_ref());
        let is_list = archs.is_some_and(|archs| archs.is_list);
        let each =
            archs.map_or(vec![None], |archs| archs.names.iter().cloned().map(Some).collect());
        for arch in each {
            scope.variables.charge(node.size()).map_err(|why| Problem::at(node, why))?;
            let mut name = declared.clone();
            let mut target = node.clone();
            if let Some(arch) = arch.as_ref().filter(|_| is_list) {
                name += &format!("+{arch}");
                choose_arch(&mut target, arch);
            }
            let entry = by_arch.entry(arch);
            let lineage = Lineage {
                declared: declared.clone(),
                variant: entry.index(),
                is_bound: is_list || own.is_some(),
            };
            if lineages.insert(name.clone(), lineage).is_some() {
                return Err(Problem::at(
                    node,
                    format!(
                        "two targets are called `{name}`; rename one, or list each architecture once"
                    ),
                ));
            }
            entry.or_default().insert(name, target);
        }
    }
    Ok(SortedTargets { by_arch, lineages })
}

/// Within a job, `gpu.arch` is its own if it names one.
fn apply_to_job(mut job: Node, scope: Scope) -> Result<Node, Problem> {
    let own = archs_of(&job, scope)?;
    if own.as_ref().is_some_and(|archs| archs.is_list) {
        let problem =
            "a list of architectures belongs at the top or on a target; a job can have a `matrix`";
        return Err(Problem::at(arch_key(&job).unwrap_or(&job), problem));
    }
    let arch = own.as_ref().map(|archs| archs.names[0].as_str());
    let scope = Scope { arch: arch.or(scope.arch), ..scope };
    scope.apply(&mut job)?;
    Ok(job)
}

/// Replaces each job that has a matrix by its combinations. It also fills in `declared` and
/// `unused_keys`, which become the fields of [`Variant`].
fn expand_jobs(
    written: IndexMap<String, Node>,
    scope: Scope,
    globs: &mut Globs,
    declared: &mut HashMap<String, String>,
    unused_keys: &mut HashMap<String, Vec<String>>,
) -> Result<IndexMap<String, Node>, Problem> {
    let mut jobs = IndexMap::new();
    let mut add = |name: String, job: Node, at: Option<usize>| {
        if jobs.contains_key(&name) {
            let message = format!(
                "two jobs are called `{name}`; rename one, or make the values differ in a letter or digit"
            );
            return Err(Problem { at, message });
        }
        jobs.insert(name, job);
        Ok(())
    };
    for (name, mut job) in written {
        let exclude = job.remove("exclude").map(|node| scope.applied_to(&node)).transpose()?;
        let Some(node) = job.remove("matrix") else {
            if let Some(exclude) = &exclude {
                return Err(Problem::at(
                    exclude,
                    "`exclude` needs a `matrix`; add one, or remove it",
                ));
            }
            let at = job.at;
            add(name, apply_to_job(job, scope)?, at)?;
            continue;
        };
        let matrix = Matrix::read(&scope.applied_to(&node)?, globs)?;
        if matrix.size() > MAX_JOBS - declared.len() {
            let problem = format!(
                "this matrix takes the suite past the limit of {MAX_JOBS} jobs; give each job more to do"
            );
            return Err(Problem::at(&node, problem));
        }
        let added = matrix.size().saturating_mul(job.size());
        scope.variables.charge(added).map_err(|why| Problem::at(&node, why))?;
        for combination in matrix.without(exclude.as_ref())? {
            let whole = matrix::job_name(&name, &combination);
            declared.insert(whole.clone(), name.clone());
            let expanded = apply_to_job(job.clone(), Scope { matrix: &combination, ..scope })?;
            add(whole, expanded, node.at)?;
        }
        let used = scope.variables.used_matrix_keys.take();
        let unused = matrix.keys().filter(|key| !used.contains(*key));
        unused_keys.insert(name, unused.cloned().collect());
    }
    Ok(jobs)
}

fn variant(
    mut tree: Node,
    targets: IndexMap<String, Node>,
    scope: Scope,
    globs: &mut Globs,
) -> Result<Variant, Problem> {
    if let Some(Value::Map(written)) = tree.get_mut("targets").map(|node| &mut node.value) {
        *written = targets;
    }
    if let Some(arch) = scope.arch {
        choose_arch(&mut tree, arch);
    }
    let mut declared = HashMap::new();
    let mut unused_keys = HashMap::new();
    for (key, node) in tree.entries_mut().into_iter().flatten() {
        let is_jobs = JOB_SECTIONS.iter().any(|section| section.eq_ignore_ascii_case(key));
        match &mut node.value {
            Value::Map(jobs) if is_jobs => {
                let written = std::mem::take(jobs);
                *jobs = expand_jobs(written, scope, globs, &mut declared, &mut unused_keys)?;
            }
            _ => scope.apply(node)?,
        }
    }
    Ok(Variant { suite: tree.read()?, tree, declared, unused_keys })
}

/// `folder` is the suite's.
pub fn expand(
    mut root: Node,
    folder: &Path,
    given: &Values,
    list: ListSource,
) -> Result<Expanded, Problem> {
    if let Some(keys) = root.entries_mut() {
        keys.retain(|key, _| !key.to_lowercase().starts_with("x-"));
    }

    let values = root.get("vars").map(|node| vars::resolve(node, given)).transpose()?;
    // The key stays, so that an error can quote its line.
    if let Some(vars) = root.get_mut("vars").and_then(Node::entries_mut) {
        vars.clear();
    }
    let variables = Variables::new(values.unwrap_or_default());

    let list_source = || {
        let rules = source_rules(&root, folder, variables.scope(None))
            .map_err(|problem| problem.message)?;
        list(&rules).map_err(|error| format!("cannot list the source: {error}"))
    };
    let mut globs = Globs {
        stored: &given.matches,
        list_source: &list_source,
        listed: None,
        matches: Default::default(),
    };

    let SortedTargets { mut by_arch, lineages } = sort_targets(&root, variables.scope(None))?;
    if by_arch.is_empty() {
        // One variant is still read, so that the error says what is wrong with `targets`.
        let first = archs_of(&root, variables.scope(None))?.map(|archs| archs.names[0].clone());
        by_arch.insert(first, IndexMap::new());
    }
    let mut variants = Vec::new();
    for (arch, targets) in by_arch {
        let added = if variants.is_empty() { 0 } else { root.size() };
        variables
            .charge(added)
            .map_err(|why| Problem::at(arch_key(&root).unwrap_or(&root), why))?;
        let scope = variables.scope(arch.as_deref());
        variants.push(variant(root.clone(), targets, scope, &mut globs)?);
    }
    let values =
        Values { set: given.set.clone(), vars: variables.values.clone(), matches: globs.matches };
    Ok(Expanded { variants, targets: lineages, values, decisive_vars: variables.decisive.take() })
}
