//! Checks by exit code: the agent's own, or a shell command's.

use std::io::{self, Read, Seek, Write};
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use super::{CheckKind, Criterion, Evidence, State, Verdict};
use crate::base::error::{Error, describe};
use crate::base::os;
use crate::base::os::process::{self, SIGKILL, Target};
use crate::experiment::output_tail::OutputTail;
use crate::run::{Site, StaleReads};
use crate::trace::Ending;

const TIME_LIMIT: Duration = Duration::from_secs(600);

pub const EXIT: CheckKind = CheckKind {
    name: "exit",
    argument: ":CODE",
    meaning: "the agent exits with CODE",
    parse: |source| match source.argument.parse() {
        Ok(code) => Ok(Box::new(Exit(code))),
        Err(_) => Err(Error::new("an exit code is a number")),
    },
};

pub const SHELL: CheckKind = CheckKind {
    name: "shell",
    argument: ":COMMAND",
    meaning: "COMMAND exits with 0, given the answer on stdin, in the trial's folder",
    parse: |source| Ok(Box::new(Shell(source.argument.into()))),
};

struct Exit(i32);

impl Criterion for Exit {
    fn judge(&self, evidence: &Evidence) -> Verdict {
        match evidence.branch.ending {
            Some(Ending::Exited { code }) if code == self.0 => Verdict::passed(),
            Some(Ending::Exited { code }) => Verdict::failed(format!("it exited with {code}")),
            _ => evidence.undecided("no command ran to its end"),
        }
    }
}

struct Shell(String);

impl Shell {
    /// Runs the command. Returns its exit status, or `None` if it was stopped, and the last line of
    /// its output.
    fn run(&self, evidence: &Evidence) -> io::Result<(Option<ExitStatus>, String)> {
        // Unlinked files, unlike pipes, cannot fill up or be held open by a stray grandchild.
        let unlinked = || tempfile::tempfile_in(os::scratch_dir(evidence.trace.is_encrypted())?);
        let (mut input, mut output) = (unlinked()?, unlinked()?);
        input.write_all(evidence.answer.as_ref().map_or(&[], |answer| answer.real.as_bytes()))?;
        input.rewind()?;
        let trace = evidence.trace.path().canonicalize()?;
        let mut command = evidence.site.clone().unwrap_or(Site::here().into()).shell(&self.0)?;
        command.env("RETAKE_TRIAL_TRACE", trace).env("RETAKE_TRIAL_BRANCH", &evidence.branch.name);
        process::in_own_group(&mut command);
        command.stdin(input).stdout(output.try_clone()?).stderr(output.try_clone()?);
        let mut child = command.spawn()?;
        let started = Instant::now();
        let status = loop {
            if let Some(status) = child.try_wait()? {
                break Some(status);
            }
            if evidence.cancel.is_cancelled() || started.elapsed() > TIME_LIMIT {
                Target { pid: child.id(), group: true }.signal(SIGKILL);
                child.wait()?;
                break None;
            }
            std::thread::sleep(Duration::from_millis(5));
        };
        // The command may have printed a piece of the secret, which masking would not recognise.
        if evidence.answer.as_ref().is_some_and(|answer| answer.real != answer.stored) {
            return Ok((
                status,
                "(its output is left out, since the answer holds a secret)".into(),
            ));
        }
        let mut bytes = Vec::new();
        // More is read than is kept, so that `OutputTail` sees the cut and drops the broken word.
        let enough = 2 * OutputTail::KEPT as u64;
        output.seek(io::SeekFrom::Start(output.metadata()?.len().saturating_sub(enough)))?;
        output.take(enough).read_to_end(&mut bytes)?;
        let tail = OutputTail::default();
        tail.push(&bytes);
        Ok((status, tail.line(&evidence.secrets)))
    }
}

impl Criterion for Shell {
    fn judge(&self, evidence: &Evidence) -> Verdict {
        if !evidence.complete {
            return evidence.undecided("the run did not reach its end");
        }
        let input = evidence.answer.as_ref().map_or("", |answer| &answer.real);
        if let Some(verdict) = evidence.unknown_secret(input) {
            return verdict;
        }
        let errored = |reason: String| Verdict::new(State::Errored, reason);
        let ran = self.run(evidence);
        if let Some(stale_reads) = &evidence.stale_reads {
            stale_reads.note_named_in(&self.0);
            if stale_reads.problem().is_some() {
                return errored(StaleReads::REASON.into());
            }
        }
        match ran.map(|(status, last_line)| (status.and_then(|s| s.code()), last_line)) {
            Err(cause) => errored(format!("it could not run: {}", describe(&cause))),
            Ok((None, _)) => errored("it was stopped, or took over ten minutes".into()),
            Ok((Some(0), _)) => Verdict::passed(),
            // The shell's own codes for a command that it cannot find or start.
            Ok((Some(126 | 127), last_line)) => errored(last_line),
            Ok((Some(code), last_line)) => {
                Verdict::failed(format!("it exited with {code} {last_line}").trim_end())
            }
        }
    }

    fn effect(&self) -> Option<(&'static str, String)> {
        Some(("check runs", self.0.clone()))
    }

    fn script(&self) -> Option<&str> {
        Some(&self.0)
    }
}
