//! A flag by which one thread asks another to stop.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::error::{Error, Result};

/// How often a thread that waits looks up to see whether it should stop.
pub const POLL: Duration = Duration::from_millis(20);

#[derive(Debug, Clone, Default)]
pub struct Cancel {
    flag: Arc<AtomicBool>,
    /// When the time started to count, and how much there is.
    time_limit: Option<(Instant, Duration)>,
}

impl Cancel {
    /// A flag that Ctrl-C or a termination signal sets. A second signal ends the process.
    pub fn on_interrupt() -> Self {
        let cancel = Self::default();
        for signal in [SIGINT, SIGTERM, SIGHUP] {
            // Registration fails only for signals that cannot be caught.
            let _ = signal_hook::flag::register_conditional_shutdown(
                signal,
                128 + signal,
                cancel.flag.clone(),
            );
            let _ = signal_hook::flag::register(signal, cancel.flag.clone());
        }
        cancel
    }

    pub fn cancel(&self) {
        self.flag.store(true, Ordering::Relaxed);
    }

    /// An error once the flag is set, for work that has nothing to show if it stops early.
    pub fn check(&self) -> Result<()> {
        if self.is_cancelled() { Err(Error::cancelled()) } else { Ok(()) }
    }

    /// Waits for a message: `None` if no more can come, and an error once the flag is set.
    pub fn receive<T>(&self, messages: &Receiver<T>) -> Result<Option<T>> {
        loop {
            let message = messages.recv_timeout(5 * POLL);
            self.check()?;
            if !matches!(message, Err(RecvTimeoutError::Timeout)) {
                return Ok(message.ok());
            }
        }
    }

    pub fn is_cancelled(&self) -> bool {
        self.flag.load(Ordering::Relaxed) || self.exceeded_limit().is_some()
    }

    /// The same flag, which also counts as set once `limit` has passed.
    pub fn with_time_limit(&self, limit: Duration) -> Self {
        Self { flag: self.flag.clone(), time_limit: Some((Instant::now(), limit)) }
    }

    /// The time limit, once it has passed.
    pub fn exceeded_limit(&self) -> Option<Duration> {
        self.time_limit.filter(|(start, limit)| start.elapsed() >= *limit).map(|(_, limit)| limit)
    }
}
