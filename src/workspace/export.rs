//! Choosing the runs to export, from named traces or a whole workspace, and writing them out.

use std::io::Write;
use std::path::{Path, PathBuf};

use super::catalog::{Catalog, Filter, Run, Scope, Watch, known_as};
use super::parquet;
use crate::analysis::notes::Notes;
use crate::analysis::query::Query;
use crate::base::error::{Error, Result};
use crate::base::text::plural;
use crate::experiment::Record;
use crate::experiment::check::State;
use crate::export::{self, FORMATS, Flaws, Format, Selection};
use crate::run::{CarriedFiles, ConversationFiles, Joined, with_prerequisites};
use crate::store::Trace;
use crate::trace::BranchId;

pub const TRACE: &str = "trace";
const PARQUET: &str = "parquet";

/// A format as a menu shows it.
pub struct FormatChoice {
    pub name: &'static str,
    pub about: &'static str,
    pub extension: &'static str,
}

impl FormatChoice {
    pub fn all() -> impl Iterator<Item = Self> {
        let choice = |&Format { name, about, extension, .. }| Self { name, about, extension };
        FORMATS.iter().map(choice).chain([
            Self { name: TRACE, about: "one branch as a small trace", extension: "retake" },
            Self { name: PARQUET, about: "the SQL tables, partitioned by day", extension: PARQUET },
        ])
    }

    /// Whether one export can hold the runs of several traces.
    pub fn holds_several_traces(&self) -> bool {
        ["jsonl", PARQUET].contains(&self.extension)
    }
}

#[derive(Clone)]
pub struct ExportOptions {
    pub scope: Scope,
    pub filter: Filter,
    pub format: String,
    /// Write every request whole, though it repeats the one before.
    pub full: bool,
    /// Write an encrypted trace's content without encryption.
    pub plaintext: bool,
    /// Export every conversation. Otherwise the export of a fork, or under a query that names a
    /// conversation, holds only that one.
    pub all_conversations: bool,
    /// Whether the user has agreed to what is `Joined` to that conversation.
    pub with_joined: bool,
    /// Globs of the files that go with one conversation into a trace.
    pub files: Vec<String>,
}

#[derive(Default)]
pub struct Exported {
    /// What was written, such as `3 runs`.
    pub what: String,
    /// Whose conversations the export holds, if the run has several.
    pub holds: Option<String>,
    pub warnings: Vec<Error>,
}

/// A file to export from. `branches` names some of its branches, and `None` means all.
struct Source {
    path: PathBuf,
    opened: Option<Trace>,
    branches: Option<Vec<String>>,
}

fn nothing_matches() -> Error {
    Error::new("there is no run to export")
        .hint("`retake runs` lists the workspace's runs, and takes the same filters")
}

/// The trials that passed their checks, of runs that have the verdict `fail`.
fn trials_that_fix_a_failure(trace: &Trace) -> Vec<BranchId> {
    let notes = Notes::of(trace);
    let mut records = Record::all(trace);
    records.retain(|record| {
        let verdict = trace.branch(record.spec.branch).and_then(|it| notes.verdict(it));
        verdict == Some(false) && !record.spec.checks.is_empty()
    });
    let trials = records.iter().flat_map(Record::counted_trials);
    trials.filter(|trial| trial.is(State::Passed)).map(|trial| trial.branch).collect()
}

/// Counts lines on their way out.
struct LineCounter<'a> {
    out: &'a mut dyn Write,
    lines: usize,
}

impl Write for LineCounter<'_> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        let written = self.out.write(bytes)?;
        self.lines += memchr::memchr_iter(b'\n', &bytes[..written]).count();
        Ok(written)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.out.flush()
    }
}

impl ExportOptions {
    pub fn to_path(&self, path: &Path, watch: Watch) -> Result<Exported> {
        let sources: Vec<PathBuf> = match &self.scope {
            Scope::Workspace(workspace) => {
                workspace.listing()?.files.into_iter().map(|it| it.0).collect()
            }
            Scope::Traces(traces) => traces.iter().map(|trace| trace.path().into()).collect(),
        };
        export::check_destination(path, &sources)?;
        let mut exported = Exported::default();
        match self.format.as_str() {
            PARQUET => {
                self.check_secrecy()?;
                Catalog::ask(&self.narrowed_scope()?, watch, |catalog| {
                    let runs = self.runs(catalog, &mut exported)?;
                    exported.what = plural(runs.len(), "run");
                    parquet::write(catalog, &runs, path)
                })?;
            }
            TRACE => self.copy_branch(path, watch, &mut exported)?,
            _ => {
                export::replace_file(path, |out| {
                    exported = self.to_stream(out, watch)?;
                    Ok(())
                })?;
                export::write_receipt(path);
            }
        }
        Ok(exported)
    }

    pub fn to_stream(&self, out: &mut dyn Write, watch: Watch) -> Result<Exported> {
        let Some(format) = FORMATS.iter().find(|format| format.name == self.format) else {
            return Err(Error::new(format!("`{}` cannot go to standard output", self.format))
                .hint("say where to write it with -o"));
        };
        self.check_secrecy()?;
        let mut exported = Exported::default();
        let mut out = LineCounter { out, lines: 0 };
        let mut runs = 0;
        let mut flaws = Flaws::default();
        for source in self.sources(watch, &mut exported)? {
            watch.cancel.check()?;
            let selection = self.select(source)?;
            runs += selection.branches.len();
            exported.holds = export::whose_conversations(&selection.trace, &selection.branches);
            (format.write)(&selection, &mut out, &mut flaws)?;
        }
        exported.warnings.extend(flaws.warnings());
        if out.lines == 0 {
            let found = format!("found no {} in {}", self.format, plural(runs, "run"));
            return Err(Error::new(found).hint(export::what_it_takes(format)));
        }
        exported.what = match format.extension {
            "jsonl" => format!("{} from {}", plural(out.lines, "line"), plural(runs, "run")),
            _ => plural(runs, "run"),
        };
        Ok(exported)
    }

    /// The traces that the user named. There are none if the scope is a workspace.
    pub fn traces(&self) -> &[Trace] {
        if let Scope::Traces(traces) = &self.scope { traces } else { &[] }
    }

    fn narrowed_scope(&self) -> Result<Scope> {
        let Scope::Traces(traces) = &self.scope else {
            if !self.all_conversations
                && self.filter.query.as_ref().is_some_and(Query::names_conversations)
            {
                return Err(Error::new(
                    "a workspace's tables hold all conversations of the runs that match",
                )
                .hint("name the trace to export one conversation, or add --all-conversations"));
            }
            return Ok(self.scope.clone());
        };
        Ok(Scope::Traces(traces.iter().map(|trace| self.part_of(trace)).collect::<Result<_>>()?))
    }

    fn check_secrecy(&self) -> Result<()> {
        for trace in self.traces() {
            export::check_secrecy(trace, self.plaintext)?;
        }
        Ok(())
    }

    fn runs(&self, catalog: &Catalog, exported: &mut Exported) -> Result<Vec<Run>> {
        if let ([trace], Some(name)) = (self.traces(), &self.filter.branch) {
            trace.pick_branch(Some(name))?;
        }
        exported.warnings = catalog.gaps()?.into_iter().collect();
        let runs: Vec<_> = catalog.runs(&self.filter)?.into_iter().map(|it| it.run).collect();
        if runs.is_empty() { Err(nothing_matches()) } else { Ok(runs) }
    }

    fn sources(&self, watch: Watch, exported: &mut Exported) -> Result<Vec<Source>> {
        let Filter { query, verdict, branch, .. } = &self.filter;
        let mut sources = Vec::new();
        if self.traces().is_empty() || query.is_some() || verdict.is_some() {
            let mut runs = Catalog::ask(&self.scope, watch, |it| self.runs(it, exported))?;
            runs.sort_by(|a, b| a.trace.cmp(&b.trace));
            for runs in runs.chunk_by(|a, b| a.trace == b.trace) {
                let path = runs[0].trace.clone();
                let opened = self.traces().iter().find(|it| known_as(it.path()) == path).cloned();
                let branches = Some(runs.iter().map(|run| run.branch.clone()).collect());
                sources.push(Source { path, opened, branches });
            }
        } else {
            sources.extend(self.traces().iter().map(|trace| Source {
                path: trace.path().into(),
                opened: Some(trace.clone()),
                branches: branch.clone().map(|branch| vec![branch]),
            }));
        }
        if sources.len() > 1
            && !FormatChoice::all().any(|it| it.name == self.format && it.holds_several_traces())
        {
            let joining: Vec<_> = FormatChoice::all()
                .filter(FormatChoice::holds_several_traces)
                .map(|it| it.name)
                .collect();
            let format = &self.format;
            let count = sources.len();
            return Err(Error::new(format!("`{format}` holds one trace, and there are {count}"))
                .hint(format!("name one file, or use one of: {}", joining.join(", "))));
        }
        Ok(sources)
    }

    fn part_of(&self, trace: &Trace) -> Result<Trace> {
        if self.all_conversations {
            return Ok(trace.clone());
        }
        let Filter { branch, query, .. } = &self.filter;
        let view = export::shared_part(trace, branch.as_deref(), query.as_ref())?;
        Joined::check(self.joined(&view), self.with_joined)?;
        Ok(view)
    }

    /// What the export of `view` would hold that may be other users', if it is one conversation.
    pub fn joined(&self, view: &Trace) -> Option<Joined> {
        view.conversation()?;
        let branches: Vec<_> = view.branches().iter().map(|branch| branch.id).collect();
        if self.format == TRACE {
            Joined::in_trace(view, &branches)
        } else {
            Joined::in_steps(view, &branches)
        }
    }

    fn select(&self, Source { path, opened, branches }: Source) -> Result<Selection> {
        let trace = opened.map_or_else(|| crate::import::open(&path), Ok)?;
        let whole = trace.whole();
        let trace = self.part_of(&trace)?;
        let mut branches: Vec<_> = match branches {
            Some(names) => {
                let named = names.iter().map(|name| Ok(whole.pick_branch(Some(name))?.id));
                let mut named = named.collect::<Result<Vec<_>>>()?;
                named.retain(|id| trace.branches().iter().any(|shown| shown.id == *id));
                if named.is_empty() {
                    return Err(nothing_matches());
                }
                named
            }
            None => {
                let shown =
                    trace.branches().iter().filter(|it| !it.hidden || self.format == "json");
                shown.map(|branch| branch.id).collect()
            }
        };
        branches.sort_by_cached_key(|id| trace.branches().iter().position(|it| it.id == *id));
        // A user who names a fork vouches for it.
        let vouched = if self.filter.branch.is_some() {
            branches.clone()
        } else {
            trials_that_fix_a_failure(&whole)
        };
        Ok(Selection { trace, branches, full: self.full, vouched })
    }

    fn copy_branch(&self, path: &Path, watch: Watch, exported: &mut Exported) -> Result<()> {
        let source = self.sources(watch, exported)?.pop().ok_or_else(nothing_matches)?;
        let Selection { trace, branches, .. } = self.select(source)?;
        let branch =
            branches.first().and_then(|id| trace.branch(*id)).ok_or_else(nothing_matches)?;
        exported.what = format!("branch `{}`", branch.name);
        if branches.len() > 1 {
            let only = format!("took the first of {}", plural(branches.len(), "branch"));
            exported.warnings.push(Error::new(only).hint("--branch picks another"));
        }
        let trace = with_prerequisites(&trace, branch.id);
        exported.holds = export::whose_conversations(&trace, &[branch.id]);
        let mut files = ConversationFiles::of(&trace, branch.id, &self.files)?;
        exported.warnings.extend(files.note().map(Error::new));
        exported.warnings.extend(export::branch_as_trace(
            &trace,
            branch.id,
            path,
            self.plaintext,
            &mut files,
        )?);
        if trace.conversation().is_none()
            && let Some((_, files)) = CarriedFiles::of(&trace, &[branch.id])?.row()
        {
            exported.what += &format!(", with {files},");
        }
        Ok(())
    }
}
