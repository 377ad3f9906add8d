//! Answers a confined program's calls about files.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Sender};

use super::filter::{Answer, Call, Calls, Trap};
use super::metadata;
use super::opens::Open;
use super::shared_memory::{self, OwnSharedMemory};
use crate::base::os::wall::{Confinement, OpenObserver};

/// Judges what Landlock alone cannot.
pub struct FileGuard {
    writable: Vec<PathBuf>,
    shared_memory: OwnSharedMemory,
}

impl FileGuard {
    pub fn traps() -> Vec<Trap> {
        metadata::traps().chain(shared_memory::traps()).collect()
    }

    fn decide(&self, call: Call) -> Option<Answer> {
        let is_writable = |file: &Path| {
            let is_device = file.starts_with("/dev") && !file.starts_with(shared_memory::FOLDER);
            is_device
                || self.shared_memory.holds(file)
                || self.writable.iter().any(|folder| file.starts_with(folder))
        };
        let answer = metadata::decide(call, is_writable);
        answer.or_else(|| self.shared_memory.decide(call, &self.writable))
    }
}

/// Shows each opened file to an observer, and puts each change to the guard, where there are any.
pub struct FileCalls {
    guard: Option<FileGuard>,
    on_open: Option<OpenObserver>,
}

impl FileCalls {
    pub fn new(confinement: &Confinement, on_open: Option<OpenObserver>) -> Self {
        let guard = match confinement {
            Confinement::WritesOnlyTo { writable, scratch } => Some(FileGuard {
                writable: writable.clone(),
                shared_memory: OwnSharedMemory::of(scratch),
            }),
            Confinement::Namespaces(_) => None,
        };
        Self { guard, on_open }
    }

    /// Returns `None` for a call that is about no file.
    pub fn decide(&self, call: Call) -> Option<Answer> {
        let Some(open) = Open::of(call) else { return self.guard.as_ref()?.decide(call) };
        if let Some(on_open) = &self.on_open
            && let Some(file) = open.file(call)
        {
            on_open(&file);
        }
        match &self.guard {
            Some(guard) if open.may_write() => guard.decide(call),
            _ => Some(Answer::Proceed),
        }
    }

    /// Starts a thread that answers the calls of the filter which is sent to it. In the confined
    /// process the thread must start before that filter is installed, or it would wait for its own
    /// answers.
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

/// Answers the calls of a program that has the real network, until all its processes have ended.
pub fn supervise_files(calls: OwnedFd, confinement: &Confinement, on_open: OpenObserver) {
    let _ = FileCalls::new(confinement, Some(on_open)).in_background().send(calls);
}
