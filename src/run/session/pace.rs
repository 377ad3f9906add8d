//! Keeps calls that were made side by side in their recorded order.
//!
//! Where the news of a sub-agent's end stands in a coding agent's conversation depends on timing,
//! as does which call an answer cancels, and a replay is faster than the recording. So an answer
//! waits for the calls that began before it came.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

/// After this long without a request, the awaited call is taken not to come.
const PATIENCE: Duration = Duration::from_secs(10);
/// The agent gets this long to take in the reply that was awaited.
const SETTLING: Duration = Duration::from_millis(100);

enum Progress {
    NotYet,
    /// So many answers go out before it.
    GoAfter(u32),
}

#[derive(Default)]
pub struct Pace {
    /// When the answer that is being made came in the recording.
    due: Option<i64>,
    /// The answers that are held back, each with its time.
    waiting: Vec<(i64, Sender<Progress>)>,
    has_given_up: Arc<AtomicBool>,
}

/// `next` is when the first recorded call began that the rerun has yet to make, if it still must.
fn is_due(due: i64, next: Option<i64>) -> bool {
    next.is_none_or(|next| next >= due)
}

impl Pace {
    pub fn set_due(&mut self, time: Option<i64>) {
        self.due = time;
    }

    /// Sends the answer that has just been made, now or when its time has come.
    pub fn deliver(&mut self, next: Option<i64>, send: impl FnOnce() + Send + 'static) {
        let is_paced = !self.has_given_up.load(Ordering::Relaxed);
        // An answer that came after one which is still held must not overtake it.
        let waits = |due: &i64| !is_due(*due, next) || self.waiting.iter().any(|(it, _)| it < due);
        let Some(due) = self.due.take().filter(|due| is_paced && waits(due)) else {
            return send();
        };
        let ((progress, heard), has_given_up) = (channel(), self.has_given_up.clone());
        self.waiting.push((due, progress));
        std::thread::spawn(move || {
            loop {
                match heard.recv_timeout(PATIENCE) {
                    Ok(Progress::NotYet) => continue,
                    Ok(Progress::GoAfter(others)) => std::thread::sleep(SETTLING * (others + 1)),
                    Err(_) => has_given_up.store(true, Ordering::Relaxed),
                }
                break;
            }
            send();
        });
    }

    /// Call this after each answer. One goes out at a time, so that their order is kept too.
    pub fn advance(&mut self, next: Option<i64>) {
        self.waiting.sort_by_key(|(due, _)| *due);
        let ready = self.waiting.partition_point(|(due, _)| is_due(*due, next));
        for (others, (_, progress)) in (0..).zip(self.waiting.drain(..ready)) {
            let _ = progress.send(Progress::GoAfter(others));
        }
        self.waiting.retain(|(_, progress)| progress.send(Progress::NotYet).is_ok());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_waits_for_the_calls_that_began_before_it() {
        let (mut pace, (sent, got)) = (Pace::default(), channel());
        for due in [30, 10] {
            let sent = sent.clone();
            pace.set_due(Some(due));
            pace.deliver(Some(20), move || sent.send(due).unwrap());
        }
        assert_eq!(got.recv(), Ok(10));
        pace.advance(Some(25));
        assert_eq!(pace.waiting.len(), 1);
        pace.advance(Some(30));
        assert_eq!(got.recv(), Ok(30));
    }
}
