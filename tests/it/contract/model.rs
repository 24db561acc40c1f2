//! A model of a workspace, and random changes that are made both to it and by a shell script.

use std::collections::BTreeMap;

use fastrand::Rng;

/// A path from the top of the workspace. It need not be UTF-8.
pub type Name = Vec<u8>;

const ODD_NAMES: [&[u8]; 12] = [
    b"a",
    b"b",
    b"c.py",
    b"two words",
    b"new\nline",
    b"caf\xe9",
    b"-rf",
    b"*",
    b".hidden",
    b"..x",
    b"it's $HOME",
    "\u{fc}ber".as_bytes(),
];

#[derive(Clone, Debug, PartialEq)]
pub enum Node {
    Folder,
    /// `time` is `None` for a file that was written during the test.
    File {
        text: u32,
        mode: u32,
        time: Option<u32>,
    },
    Link(&'static str),
}

#[derive(Clone, Default)]
pub struct Tree(pub BTreeMap<Name, Node>);

/// A word for `sh` that stands for this path.
pub fn word(name: &[u8]) -> String {
    let octal: String = name.iter().map(|byte| format!("\\{byte:03o}")).collect();
    format!("\"$(printf './{octal}')\"")
}

pub fn hex(name: &[u8]) -> String {
    name.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn is_within(path: &[u8], folder: &[u8]) -> bool {
    path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest[0] == b'/')
}

/// Prints a line for each path beneath `tree`, as [`Tree::lines`] does.
pub const SHOW: &str = r#"
show() {
    for path in "$1"/* "$1"/.[!.]* "$1"/..?*; do
        [ -e "$path" ] || [ -L "$path" ] || continue
        name=$(printf %s "$path" | od -An -v -tx1 | tr -d ' \n')
        if [ -L "$path" ]; then echo "$name link $(readlink "$path")"
        elif [ -d "$path" ]; then echo "$name folder"; show "$path"
        else echo "$name file $(cat "$path") $(stat -c '%a %Y' "$path" | sed 's/ [0-9]\{10\}$/ new/')"
        fi
    done
}
show tree
"#;

impl Tree {
    pub fn lines(&self) -> Vec<String> {
        let line = |(name, node): (&Name, &Node)| match node {
            Node::Folder => format!("{} folder", hex(name)),
            Node::Link(target) => format!("{} link {target}", hex(name)),
            Node::File { text, mode, time } => {
                let time = time.map_or("new".into(), |time| time.to_string());
                format!("{} file {text} {mode:o} {time}", hex(name))
            }
        };
        let mut lines: Vec<_> = self.0.iter().map(line).collect();
        lines.sort();
        lines
    }

    fn choose(&self, rng: &mut Rng, is_wanted: impl Fn(&Node) -> bool) -> Option<Name> {
        let wanted: Vec<_> = self.0.iter().filter(|(_, node)| is_wanted(node)).collect();
        rng.choice(wanted).map(|(name, _)| name.clone())
    }

    /// A path that is free, in a folder that exists.
    fn free_name(&self, rng: &mut Rng) -> Option<Name> {
        let folder = self.choose(rng, |node| *node == Node::Folder).filter(|_| rng.bool());
        let name = [&folder.unwrap_or(b"tree".into()), &b"/"[..], rng.choice(ODD_NAMES)?].concat();
        (!self.0.contains_key(&name)).then_some(name)
    }

    /// Takes out a path and all beneath it, by what follows the path in each name.
    fn take(&mut self, path: &[u8]) -> Vec<(Name, Node)> {
        let taken = self.0.extract_if(.., |name, _| is_within(name, path));
        taken.map(|(name, node)| (name[path.len()..].to_vec(), node)).collect()
    }

    fn put(&mut self, path: &[u8], taken: Vec<(Name, Node)>) {
        self.0.extend(taken.into_iter().map(|(rest, node)| ([path, &rest].concat(), node)));
    }

    /// Adds a file, a folder or a link as a checkout could have it. Returns the command for that.
    pub fn grow(&mut self, rng: &mut Rng) -> Option<String> {
        let name = self.free_name(rng)?;
        let path = word(&name);
        let (node, command) = match rng.u8(..8) {
            0..3 => (Node::Folder, format!("mkdir {path}")),
            3 => {
                let target = rng.choice(["a", "b//c.py", "nowhere"])?;
                (Node::Link(target), format!("ln -s {target} {path}"))
            }
            _ => {
                let text = rng.u32(100..1000);
                let mode = rng.choice([0o644, 0o755])?;
                let time = rng.u32(1000..999_999_999);
                let command =
                    format!("echo {text} >{path}; chmod {mode:o} {path}; touch -d @{time} {path}");
                (Node::File { text, mode, time: Some(time) }, command)
            }
        };
        self.0.insert(name, node);
        Some(command)
    }

    /// Makes one change of any kind. Returns the command for it.
    pub fn change(&mut self, rng: &mut Rng) -> Option<String> {
        match rng.u8(..9) {
            0 | 1 => self.grow(rng),
            2..5 => self.change_a_file(rng),
            5 => {
                let name = self.choose(rng, |_| true)?;
                self.take(&name);
                let mut command = format!("rm -rf {}", word(&name));
                if rng.bool() {
                    command += &format!("; mkdir {}", word(&name));
                    self.0.insert(name, Node::Folder);
                }
                Some(command)
            }
            6 | 7 => {
                let from = self.choose(rng, |_| true)?;
                let to = self.free_name(rng).filter(|to| !is_within(to, &from))?;
                let moved = self.take(&from);
                self.put(&to, moved);
                Some(format!("mv {} {}", word(&from), word(&to)))
            }
            _ => {
                let first = self.choose(rng, |node| *node == Node::Folder)?;
                let second = self.choose(rng, |node| *node == Node::Folder)?;
                if is_within(&first, &second) || is_within(&second, &first) {
                    return None;
                }
                let firsts = self.take(&first);
                let seconds = self.take(&second);
                self.put(&first, seconds);
                self.put(&second, firsts);
                let [first, second] = [word(&first), word(&second)];
                Some(format!("mv {first} between; mv {second} {first}; mv between {second}"))
            }
        }
    }

    fn change_a_file(&mut self, rng: &mut Rng) -> Option<String> {
        let name = self.choose(rng, |node| matches!(node, Node::File { .. }))?;
        let path = word(&name);
        let Some(Node::File { text, mode, time }) = self.0.get_mut(&name) else { return None };
        Some(match (rng.u8(..4), *time) {
            (0, _) => {
                *mode = rng.choice([0o600, 0o750])?;
                format!("chmod {mode:o} {path}")
            }
            (1, _) => {
                *time = None;
                format!("touch {path}")
            }
            // The same size and the same time.
            (2, Some(time)) => {
                *text = rng.u32(100..1000);
                format!("echo {text} >{path}; touch -d @{time} {path}")
            }
            _ => {
                *text = rng.u32(100..2000);
                *time = None;
                format!("echo {text} >{path}")
            }
        })
    }

    /// What `unchanged` compares of a path: a file's bytes, or where a link leads.
    pub fn content(&self, name: &Name) -> Option<String> {
        match self.0.get(name)? {
            Node::Folder => None,
            Node::File { text, .. } => Some(format!("{text}\n")),
            Node::Link(target) => Some(format!("link to {target}")),
        }
    }
}
