//! SIGINT and SIGTERM.

use tokio::signal::unix::{SignalKind, signal};

/// Both are caught from this call on. The future ends with the first.
pub fn stop() -> std::io::Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
    })
}
