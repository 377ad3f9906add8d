//! A helper's short messages to Retake. Each can carry a file descriptor.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::{FdFlags, fcntl_setfd, retry_on_intr};
use rustix::net::*;

use crate::base::error::describe;

const LONGEST_MESSAGE: usize = 4096;

#[cfg(target_os = "linux")]
const RECEIVING: RecvFlags = RecvFlags::CMSG_CLOEXEC;
#[cfg(not(target_os = "linux"))]
const RECEIVING: RecvFlags = RecvFlags::empty();

/// Sends a number or a failure. The other side receives each message before the next is sent.
pub fn send(channel: impl AsFd, message: Result<u32, &io::Error>, passed: Option<BorrowedFd>) {
    let json = serde_json::to_vec(&message.map_err(describe)).unwrap_or_default();
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if passed.is_some() {
        control.push(SendAncillaryMessage::ScmRights(passed.as_slice()));
    }
    // If Retake has gone, the helper notices when it next reads.
    let _ = sendmsg(channel, &[IoSlice::new(&json)], &mut control, SendFlags::empty());
}

pub fn receive(channel: impl AsFd) -> io::Result<(u32, Option<OwnedFd>)> {
    let mut json = [0; LONGEST_MESSAGE];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let received = retry_on_intr(|| {
        recvmsg(&channel, &mut [IoSliceMut::new(&mut json)], &mut control, RECEIVING)
    })?;
    let mut passed = None;
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(mut descriptors) = message {
            passed = descriptors.next();
        }
    }
    if let Some(passed) = &passed {
        fcntl_setfd(passed, FdFlags::CLOEXEC)?;
    }
    let message: Result<u32, String> = serde_json::from_slice(&json[..received.bytes])
        .map_err(|_| io::Error::other("the sandbox's helper ended early"))?;
    Ok((message.map_err(io::Error::other)?, passed))
}
