//! Finds packages and their versions in what `list.sh` prints, and in the names of the files that
//! Python's and conda's installers leave.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::{Kind, Packages};

/// How much of a library's SHA-256 is kept.
const DIGITS: usize = 16;

impl Packages {
    /// Adds what `list.sh` printed, and returns the programs that it lacked.
    pub fn add_listing<'a>(&mut self, listing: &'a str) -> Vec<&'a str> {
        let mut lacking = Vec::new();
        for section in listing.split("\n== ").skip(1) {
            let (name, text) = section.split_once('\n').unwrap_or((section, ""));
            match name {
                "dpkg" => self.add_dpkg(text),
                "apk" => self.add_paragraphs(text, "P:", "V:", |_| true),
                "rpm" => text.lines().for_each(|line| self.add_rpm(line)),
                "paths" => text.lines().for_each(|path| self.add_path(Path::new(path))),
                "therock" => self.add_manifest(&serde_json::from_str(text).unwrap_or_default()),
                "env" => self.add_variables(text),
                "libraries" => text.lines().for_each(|line| self.add_library(line)),
                _ => lacking.push(text.trim()),
            }
        }
        lacking
    }

    /// Leaves out what the runtime and the shell set, and hides what may be a credential.
    pub fn add_variables(&mut self, env: &str) {
        static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
            [
                r"(?m)^([A-Za-z_]\w*)=(.*)$",
                r"^(_|HOSTNAME|HOME|PWD|OLDPWD|SHLVL|TERM|PS1|PROMPT_COMMAND|container|USER_PATH|(APPTAINER|SINGULARITY|PROBEGATE|_PG)_.*)$",
                ]
            .map(|pattern| Regex::new(pattern).unwrap())
        });
        let [assignment, not_the_images] = &*PATTERNS;
        self.0.entry(Kind::Env).or_default();
        for (_, [name, value]) in assignment.captures_iter(env).map(|found| found.extract()) {
            if !not_the_images.is_match(name) {
                self.add(Kind::Env, name, value);
            }
        }
        self.hide_credentials();
    }

    /// A package that was removed stays in dpkg's list for as long as its settings do.
    pub fn add_dpkg(&mut self, status: &str) {
        let is_installed =
            |line: &str| line.starts_with("Status: ") && line.ends_with(" installed");
        self.add_paragraphs(status, "Package: ", "Version: ", |text| {
            text.lines().any(is_installed)
        });
    }

    fn add_rpm(&mut self, line: &str) {
        if let Some((name, version)) = line.split_once(' ') {
            self.add(Kind::System, name, version);
        }
    }

    fn add_paragraphs(
        &mut self,
        text: &str,
        name: &str,
        version: &str,
        is_wanted: impl Fn(&str) -> bool,
    ) {
        for paragraph in text.split("\n\n").filter(|paragraph| is_wanted(paragraph)) {
            let field = |start| paragraph.lines().find_map(|line| line.strip_prefix(start));
            if let Some((name, version)) = field(name).zip(field(version)) {
                self.add(Kind::System, name, version);
            }
        }
    }

    /// Adds a Python or conda package, if this path is its installer's record or lies inside that.
    pub fn add_path(&mut self, path: &Path) {
        let names: Vec<_> = path.iter().map(|name| name.to_string_lossy()).collect();
        for pair in names.windows(2) {
            match &*pair[0] {
                "site-packages" | "dist-packages" => self.add_python(&pair[1]),
                "conda-meta" => self.add_conda(&pair[1]),
                _ => {}
            }
        }
    }

    /// As [`Self::add_path`], but only if this path is the record itself.
    pub fn add_record(&mut self, path: &Path) {
        let last_two: Vec<_> = path.iter().rev().take(2).collect();
        self.add_path(&last_two.into_iter().rev().collect::<std::path::PathBuf>());
    }

    /// `NAME-VERSION.dist-info`, or `NAME-VERSION-py3.12.egg-info`.
    fn add_python(&mut self, name: &str) {
        let Some(stem) = name.strip_suffix(".dist-info").or(name.strip_suffix(".egg-info")) else {
            return;
        };
        let mut parts = stem.split('-');
        if let Some((name, version)) = parts.next().zip(parts.next()) {
            self.add(Kind::Python, &name.to_lowercase().replace(['_', '.'], "-"), version);
        }
    }

    /// `NAME-VERSION-BUILD.json`.
    fn add_conda(&mut self, name: &str) {
        let parts: Vec<_> =
            name.strip_suffix(".json").unwrap_or_default().rsplitn(3, '-').collect();
        if let [build, version, name] = parts[..] {
            self.add(Kind::Conda, name, &format!("{version} {build}"));
        }
    }

    fn add_manifest(&mut self, manifest: &Value) {
        for key in ["rocm_version", "rocm_package_version", "the_rock_commit"] {
            if let Some(value) = manifest[key].as_str() {
                self.add(Kind::Therock, key, value);
            }
        }
        for part in manifest["submodules"].as_array().into_iter().flatten() {
            if let Some((name, commit)) =
                part["submodule_name"].as_str().zip(part["pin_sha"].as_str())
            {
                self.add(Kind::Therock, name, commit);
            }
        }
    }

    /// A library is named with no folder and no version, since each release changes both.
    fn add_library(&mut self, line: &str) {
        let Some((digest, path)) = line.split_once("  ") else { return };
        let name = path.rsplit('/').next().unwrap_or(path);
        let name = name.find(".so.").map_or(name, |at| &name[..at + ".so".len()]);
        self.add(Kind::Library, name, &format!("sha256:{digest:.DIGITS$}"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_images_variables_are_kept_without_its_credentials() {
        let env = "\n== env\nHSA_XNACK=1\nHOSTNAME=3f2a\nHF_TOKEN=hunter2\nINDEX=https://me:hunter2@pypi.example/simple\n";
        let mut packages = Packages::default();
        packages.add_listing(env);
        let wanted = serde_json::json!({ "env": {
            "HF_TOKEN": "(hidden)", "HSA_XNACK": "1", "INDEX": "https://(hidden)@pypi.example/simple",
        } });
        assert_eq!(serde_json::to_value(&packages).unwrap(), wanted);
        // As against a run of a release that recorded none.
        assert!(Packages::default().changes_to(&packages).is_empty());
    }
}
