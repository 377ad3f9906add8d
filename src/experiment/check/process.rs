//! Checks by exit code: the agent's own, or a shell command's.

use std::io::{self, Read, Seek, Write};
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use super::{Evidence, Form, State, Test, Verdict};
use crate::base::error::{Error, describe};
use crate::base::os;
use crate::base::os::process::{self, SIGKILL, Target};
use crate::experiment::trial::LastWords;
use crate::run::Site;
use crate::trace::Ending;

const TIME_LIMIT: Duration = Duration::from_secs(600);

pub const EXIT: Form = Form {
    name: "exit",
    argument: ":CODE",
    meaning: "the agent exits with CODE",
    parse: |source| match source.argument.parse() {
        Ok(code) => Ok(Box::new(Exit(code))),
        Err(_) => Err(Error::new("an exit code is a number")),
    },
};

pub const SHELL: Form = Form {
    name: "shell",
    argument: ":COMMAND",
    meaning: "COMMAND exits with 0, given the answer on stdin, in the trial's folder",
    parse: |source| Ok(Box::new(Shell(source.argument.into()))),
};

struct Exit(i32);

impl Test for Exit {
    fn judge(&self, evidence: &Evidence) -> Verdict {
        match evidence.branch.ending {
            Some(Ending::Exited { code }) => {
                Verdict::unless((code != self.0).then(|| format!("it exited with {code}")))
            }
            _ => evidence.undecided("no command ran to its end"),
        }
    }
}

struct Shell(String);

impl Shell {
    /// The exit status, unless it was stopped, and the last line of its output.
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
        let (mut child, started) = (command.spawn()?, Instant::now());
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
        // It may have printed any piece of what it was given, and a piece is not recognised.
        if evidence.answer.as_ref().is_some_and(|answer| answer.real != answer.stored) {
            return Ok((
                status,
                "(its output is left out, since the answer holds a secret)".into(),
            ));
        }
        let (mut bytes, said) = (Vec::new(), LastWords::default());
        // More is read than is kept, so that `LastWords` sees the cut and drops the broken word.
        let enough = 2 * LastWords::KEPT as u64;
        output.seek(io::SeekFrom::Start(output.metadata()?.len().saturating_sub(enough)))?;
        output.take(enough).read_to_end(&mut bytes)?;
        said.hear(&bytes);
        Ok((status, said.line(&evidence.secrets)))
    }
}

impl Test for Shell {
    fn judge(&self, evidence: &Evidence) -> Verdict {
        if !evidence.complete {
            return evidence.undecided("the run did not reach its end");
        }
        let input = evidence.answer.as_ref().map_or("", |answer| &answer.real);
        if let Some(verdict) = evidence.unknown_secret(input) {
            return verdict;
        }
        let errored = |reason: String| Verdict::new(State::Errored, reason);
        match self.run(evidence).map(|(status, said)| (status.and_then(|s| s.code()), said)) {
            Err(cause) => errored(format!("it could not run: {}", describe(&cause))),
            Ok((None, _)) => errored("it was stopped, or took over ten minutes".into()),
            Ok((Some(0), _)) => Verdict::passed(),
            // The shell's own codes for a command that it cannot find or start.
            Ok((Some(126 | 127), said)) => errored(said),
            Ok((Some(code), said)) => {
                Verdict::unless(Some(format!("it exited with {code} {said}").trim_end().into()))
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
