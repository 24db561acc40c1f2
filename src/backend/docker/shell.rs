//! Joins this terminal to a container's.

use std::io::{Read, Write};

use bollard::query_parameters::ResizeContainerTTYOptions;
use futures_util::StreamExt;
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr};
use tokio::io::AsyncWriteExt;
use tokio::signal::unix::{SignalKind, signal};

use super::container::Container;
use super::engine::failed;
use crate::outcome::Fault;

/// Puts the terminal back as it was when it is dropped.
struct Raw(Termios);

impl Raw {
    fn enter() -> rustix::io::Result<Self> {
        let before = tcgetattr(std::io::stdin())?;
        let mut raw = before.clone();
        raw.make_raw();
        tcsetattr(std::io::stdin(), OptionalActions::Now, &raw).map(|()| Self(before))
    }
}

impl Drop for Raw {
    fn drop(&mut self) {
        let _ = tcsetattr(std::io::stdin(), OptionalActions::Now, &self.0);
    }
}

impl Container {
    async fn resize(&self) {
        if let Ok(size) = tcgetwinsize(std::io::stdin()) {
            let options =
                ResizeContainerTTYOptions { w: size.ws_col.into(), h: size.ws_row.into() };
            let _ = self
                .engine
                .ask("resize", self.engine.api.resize_container_tty(&self.id, options))
                .await;
        }
    }

    /// Returns the shell's exit status.
    pub async fn shell(&self) -> Result<i64, Fault> {
        let mut resized = signal(SignalKind::window_change()).map_err(Fault::runner)?;
        let mut attached = self.start(true).await?;
        let _raw = Raw::enter().map_err(Fault::runner)?;
        self.resize().await;
        // A thread of its own, since a read of stdin cannot be cancelled.
        let (keys, mut typed) = tokio::sync::mpsc::unbounded_channel();
        std::thread::spawn(move || {
            let mut buffer = [0; 1024];
            while let Ok(count @ 1..) = std::io::stdin().read(&mut buffer) {
                let _ = keys.send(buffer[..count].to_vec());
            }
        });
        loop {
            tokio::select! {
                chunk = attached.output.next() => {
                    let Some(chunk) = chunk else { return self.engine.answer("end the shell", self.wait()).await? };
                    let bytes = chunk.map_err(failed("pass on the shell's output"))?.into_bytes();
                    let mut screen = std::io::stdout();
                    screen.write_all(&bytes).and_then(|()| screen.flush()).map_err(Fault::runner)?;
                }
                Some(keys) = typed.recv() => attached.input.write_all(&keys).await.map_err(Fault::runner)?,
                _ = resized.recv() => self.resize().await,
            }
        }
    }
}
