//! Work that one thread finds and every core does.

use std::num::NonZero;
use std::sync::mpsc::{TrySendError, sync_channel};
use std::sync::{LazyLock, Mutex};

use super::lock;

/// Each may hold files open.
const MOST_THREADS: usize = 16;

static CORES: LazyLock<usize> = LazyLock::new(|| {
    std::thread::available_parallelism().map_or(1, NonZero::get).min(MOST_THREADS)
});

/// Lets `find` hand out jobs. Gives what it returns, and all that `work` made, in no fixed order.
/// The finder works too when the others are busy, so few jobs wait, and a lone one starts no thread.
pub fn share_out<Job: Send, Made: Send, Found>(
    find: impl FnOnce(&mut dyn FnMut(Job)) -> Found,
    work: impl Fn(Job) -> Vec<Made> + Sync,
) -> (Found, Vec<Made>) {
    let (send, receive) = sync_channel(4 * *CORES);
    let receive = Mutex::new(receive);
    let help = || Vec::from_iter(std::iter::from_fn(|| lock(&receive).recv().ok()).flat_map(&work));
    std::thread::scope(|scope| {
        let (mut helpers, mut made, mut latest) = (Vec::new(), Vec::new(), None);
        let found = find(&mut |job| {
            let Some(job) = latest.replace(job) else { return };
            if helpers.len() + 1 < *CORES {
                helpers.extend(std::thread::Builder::new().spawn_scoped(scope, help));
            }
            if let Err(TrySendError::Full(job) | TrySendError::Disconnected(job)) =
                send.try_send(job)
            {
                made.extend(work(job));
            }
        });
        drop(send);
        made.extend(latest.into_iter().flat_map(&work).chain(help()));
        for helper in helpers {
            made.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        (found, made)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_job_is_done_once() {
        for jobs in [0, 1, 2, 1000] {
            let ((), mut made) = share_out(|give| (0..jobs).for_each(give), |job| vec![job]);
            made.sort_unstable();
            assert_eq!(made, Vec::from_iter(0..jobs));
        }
    }
}
