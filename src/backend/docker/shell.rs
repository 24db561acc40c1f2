//! Connects this process's terminal, or its pipes, to a container, for a shell.

use std::io::{Read, Write};

use bollard::container::LogOutput;
use bollard::query_parameters::ResizeContainerTTYOptions;
use futures_util::StreamExt;
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr};
use tokio::io::AsyncWriteExt;
use tokio::signal::unix::{SignalKind, signal};

use super::container::EngineContainer;
use super::engine::failed;
use super::spec::Stdin;
use crate::outcome::Fault;

/// Puts the terminal back as it was when it is dropped.
struct Raw(Termios);

impl Raw {
    fn enter() -> rustix::io::Result<Self> {
        let before = tcgetattr(std::io::stdin())?;
        let mut raw = before.clone();
        raw.make_raw();
        tcsetattr(std::io::stdin(), OptionalActions::Now, &raw)?;
        Ok(Self(before))
    }
}

impl Drop for Raw {
    fn drop(&mut self) {
        let _ = tcsetattr(std::io::stdin(), OptionalActions::Now, &self.0);
    }
}

impl EngineContainer {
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
    pub async fn shell(&self, stdin: Stdin) -> Result<i64, Fault> {
        let mut resized = signal(SignalKind::window_change()).map_err(Fault::runner)?;
        let mut attached = self.start(true).await?;
        let mut _raw = None;
        if stdin == Stdin::Terminal {
            _raw = Some(Raw::enter().map_err(Fault::runner)?);
            self.resize().await;
        }
        let send_input = async {
            let mut typed = read_stdin();
            while let Some(bytes) = typed.recv().await {
                // A command need not read all of its input.
                if attached.input.write_all(&bytes).await.is_err() {
                    break;
                }
            }
            let _ = attached.input.shutdown().await;
        };
        let follow_size = async {
            while resized.recv().await.is_some() {
                self.resize().await;
            }
        };
        let others = async { tokio::join!(send_input, follow_size, std::future::pending::<()>()) };
        let show_output = async {
            while let Some(chunk) = attached.output.next().await {
                show(chunk.map_err(failed("pass on the shell's output"))?)
                    .map_err(Fault::runner)?;
            }
            Ok(())
        };
        tokio::select! {
            shown = show_output => shown?,
            _ = others => {}
        }
        self.engine.answer("end the shell", self.wait()).await?
    }
}

/// Reads on a thread of its own, since a read of stdin cannot be cancelled.
fn read_stdin() -> tokio::sync::mpsc::Receiver<Vec<u8>> {
    let (sender, receiver) = tokio::sync::mpsc::channel(16);
    std::thread::spawn(move || {
        let mut buffer = [0; 8192];
        while let Ok(count @ 1..) = std::io::stdin().read(&mut buffer) {
            if sender.blocking_send(buffer[..count].to_vec()).is_err() {
                break;
            }
        }
    });
    receiver
}

fn show(chunk: LogOutput) -> std::io::Result<()> {
    if let LogOutput::StdErr { message } = chunk {
        return std::io::stderr().write_all(&message);
    }
    std::io::stdout().write_all(chunk.as_ref())?;
    std::io::stdout().flush()
}
