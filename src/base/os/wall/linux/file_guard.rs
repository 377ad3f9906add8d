//! Answers the calls about files that Landlock alone cannot judge.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Sender};

use super::filter::{Answer, Call, Calls, Trap};
use super::metadata;
use super::shared_memory::{self, OwnSharedMemory};

pub struct FileGuard {
    writable: Vec<PathBuf>,
    shared_memory: OwnSharedMemory,
}

impl FileGuard {
    pub fn new(writable: &[PathBuf], scratch: &Path) -> Self {
        Self { writable: writable.into(), shared_memory: OwnSharedMemory::of(scratch) }
    }

    pub fn traps() -> Vec<Trap> {
        metadata::traps().chain(shared_memory::traps()).collect()
    }

    /// Returns `None` for a call that is about no file.
    pub fn decide(&self, call: Call) -> Option<Answer> {
        let is_writable = |file: &Path| {
            let is_device = file.starts_with("/dev") && !file.starts_with(shared_memory::FOLDER);
            is_device
                || self.shared_memory.holds(file)
                || self.writable.iter().any(|folder| file.starts_with(folder))
        };
        let answer = metadata::decide(call, is_writable);
        answer.or_else(|| self.shared_memory.decide(call, &self.writable))
    }

    /// Starts a thread that answers the calls of the filter which is sent to it. The thread must
    /// start before that filter is installed, or it would wait for its own answers.
    pub fn in_background(self) -> Sender<OwnedFd> {
        let (sender, filters) = mpsc::channel();
        std::thread::spawn(move || {
            let Ok(calls) = filters.recv().map(Calls) else { return };
            while let Some(call) = calls.next() {
                calls.answer(call, self.decide(call).unwrap_or(Answer::Proceed));
            }
        });
        sender
    }
}
