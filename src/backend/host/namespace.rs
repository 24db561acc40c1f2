//! Starts a step in a mount namespace of its own, in which its folders lie at the paths that
//! `prepare` saw. util-linux's `unshare` and `mount` do the work.

use std::path::Path;
use std::process::Stdio;
use std::{fs, io};

use tokio::process::Command;

use crate::backend::workspace::{Access, Bind};
use crate::text::{self, command, quote};

pub const MISSING: &str = "the jobs of a target with `prepare` or caches take turns, since none can have a mount namespace";
pub const REMEDY: &str =
    "allow this user to run `unshare --user --map-root-user --mount`, or split the run into shards";
/// In a step's own folder. It is made once all is mounted.
pub const STARTED: &str = "started";

/// `redirect_dir` lets a step rename a folder, which only real root's overlay can have. Without
/// `volatile`, unmounting flushes the whole disk.
const OVERLAY: &str = "index=off,metacopy=off,redirect_dir=on,volatile";

pub struct Namespace {
    /// In full, since a step may have another PATH.
    unshare: String,
    mount: String,
    pub has_overlays: bool,
}

impl Namespace {
    /// Tries one out in `folder`, and says why that failed if it did.
    pub async fn find(folder: &Path) -> Result<Self, String> {
        let search = ["sh", "-c", "command -v unshare && command -v mount"].map(String::from);
        let programs = output_of(&search).await.map_err(|_| "util-linux is not installed")?;
        let (unshare, mount) = programs.trim().split_once('\n').unwrap_or_default();
        let mut namespace =
            Self { unshare: unshare.into(), mount: mount.into(), has_overlays: false };
        namespace.has_overlays = rustix::process::geteuid().is_root()
            && namespace.try_out(folder, Access::Overlay).await.is_ok();
        if !namespace.has_overlays {
            namespace.try_out(folder, Access::ReadWrite).await?;
        }
        Ok(namespace)
    }

    async fn try_out(&self, folder: &Path, access: Access) -> Result<(), String> {
        let own = tempfile::tempdir_in(folder).map_err(|error| error.to_string())?;
        let source = own.path().join("source");
        let bind = Bind { access, ..Bind::new(&source, &source) };
        let words = fs::create_dir(&source)
            .and_then(|()| self.around(&["true".into()], &[bind], &source, own.path()));
        output_of(&words.map_err(|error| error.to_string())?).await.map(drop)
    }

    /// The command line that mounts `binds`, enters `folder` and runs `words`.
    pub fn around(
        &self,
        words: &[String],
        binds: &[Bind],
        folder: &Path,
        own: &Path,
    ) -> io::Result<Vec<String>> {
        let shown = |path: &Path| path.display().to_string();
        let mut script = Vec::new();
        // The first bind may cover `own`'s neighbours, but never `own` or a cache's folder.
        for (number, bind) in binds.iter().enumerate() {
            let mut how = vec!["--bind".into(), shown(&bind.source)];
            if bind.access == Access::Overlay {
                let [upper, work] =
                    ["upper", "work"].map(|name| own.join(format!("{name}-{number}")));
                fs::create_dir(&upper).and_then(|()| fs::create_dir(&work))?;
                let [lower, upper, work] = [&bind.source, &upper, &work].map(|path| shown(path));
                let options = format!("lowerdir={lower},upperdir={upper},workdir={work},{OVERLAY}");
                how = ["-t", "overlay", "-o", &options, "probegate"].map(String::from).into();
            }
            script.push(format!(
                "{} -n {} {}",
                quote(&self.mount),
                command(how),
                quote(&shown(&bind.place))
            ));
        }
        script.push(format!(
            "cd {} && : >{}",
            quote(&shown(folder)),
            quote(&shown(&own.join(STARTED)))
        ));

        let mut line =
            Vec::from([&self.unshare, "--mount", "--propagation", "slave"].map(String::from));
        let (user, group) = (rustix::process::geteuid(), rustix::process::getegid());
        if user.is_root() {
            script.push(r#"exec "$@""#.into());
        } else {
            // Only root may mount, so the step becomes its own user again in a second namespace.
            line.push("--map-root-user".into());
            let unshare = quote(&self.unshare);
            script.push(format!(r#"exec {unshare} --map-user={user} --map-group={group} -- "$@""#));
        }
        line.extend(["sh".into(), "-c".into(), script.join(" && "), "probegate".into()]);
        Ok([&line, words].concat())
    }
}

async fn output_of(words: &[String]) -> Result<String, String> {
    let output = Command::new(&words[0]).args(&words[1..]).stdin(Stdio::null()).output().await;
    match output.map_err(|error| error.to_string())? {
        output if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).into()),
        output => Err(text::first_line(&String::from_utf8_lossy(&output.stderr)).into()),
    }
}
