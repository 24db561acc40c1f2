//! A real terminal, through tmux.

use super::{Project, wait_for};

pub struct Screen<'a>(&'a Project);

impl<'a> Screen<'a> {
    /// Opens a shell in the project, in which `$P` is the binary.
    pub fn open(project: &'a Project) -> Self {
        let screen = Self(project);
        screen.tmux(&[
            "new-session",
            "-d",
            "-x",
            "150",
            "-y",
            "80",
            &format!("env -u CI P='{}' sh", project.as_typed()),
        ]);
        screen
    }

    fn tmux(&self, arguments: &[&str]) -> String {
        let output = self
            .0
            .program("tmux")
            .arg("-S")
            .arg(self.0.aside.join("tmux"))
            .args(arguments)
            .output()
            .unwrap();
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    pub fn type_line(&self, line: &str) {
        self.tmux(&["send-keys", "-l", line]);
        self.press("Enter");
    }

    pub fn resize(&self, columns: u16, rows: u16) {
        self.tmux(&["resize-window", "-x", &columns.to_string(), "-y", &rows.to_string()]);
    }

    pub fn press(&self, key: &str) {
        self.tmux(&["send-keys", key]);
    }

    /// Waits for `text`, and returns the whole screen.
    #[track_caller]
    pub fn shows(&self, text: &str) -> String {
        let mut seen = String::new();
        wait_for(text, || {
            seen = self.tmux(&["capture-pane", "-p", "-J"]);
            seen.contains(text)
        });
        seen
    }
}

impl Drop for Screen<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.tmux(&["capture-pane", "-p", "-J"]));
        }
        self.tmux(&["kill-server"]);
    }
}
