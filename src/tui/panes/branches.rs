//! The tree of branches, with trials folded under their experiment.

use std::ops::RangeInclusive;

use foldhash::{HashMap, HashSet};

use super::{Focus, Pane};
use crate::analysis::overview::episode_count;
use crate::base::text::{dollars, plural};
use crate::store::{BranchUpdate, Trace};
use crate::trace::{Branch, BranchId, BranchState, Ending, check_branch_name};
use crate::tui::kit::*;
use crate::tui::session::Session;

const DEEPEST_GUIDE: usize = 6;

pub const FEATURE: Feature = Feature {
    actions: &[
        Action::new("branch", &["ctrl-g"], "Choose a branch by name", choose).argument("[NAME]"),
        Action::new("next-branch", &["}"], "Same step on the next branch", |app, _| pass(app, 1)),
        Action::new("previous-branch", &["{"], "Same step on the previous branch", |app, _| {
            pass(app, -1)
        }),
        Action::new("rename", &["r"], "Rename this branch", rename)
            .argument("[NAME]")
            .footer("rename", 85)
            .when(is_focused),
        Action::new("hide", &["H"], "Hide this branch, or show it again", hide)
            .footer("hide", 85)
            .when(is_focused),
        Action::new("hidden", &[], "List hidden branches too, or stop", |app, _| {
            app.panes.branches.with_hidden ^= true;
            rebuild(app);
            Ok(())
        }),
    ],
    on_change: rebuild,
    ..Feature::titled("Branches")
};

/// An experiment, and the branch that its trials fork from.
type Group = (BranchId, String);

#[derive(Clone, PartialEq, Eq)]
enum Node {
    Branch(BranchId),
    Trials(Group, usize),
}

#[derive(Default)]
pub struct Tree {
    /// Each with the guide lines before it.
    rows: Vec<(String, Node)>,
    pub list: List,
    open: HashSet<Group>,
    with_hidden: bool,
    hidden: usize,
    pub episodes: usize,
    /// The branch that the cursor was last put on.
    current: Option<BranchId>,
    /// Where other branches leave this one, by step.
    forks: Vec<(usize, BranchId)>,
    figures: HashMap<BranchId, Line<'static>>,
}

impl Tree {
    pub fn height(&self) -> u16 {
        u16::try_from(self.rows.len()).unwrap_or(u16::MAX)
    }

    pub fn forks_in(&self, steps: RangeInclusive<usize>) -> &[(usize, BranchId)] {
        let from = &self.forks[self.forks.partition_point(|(step, _)| step < steps.start())..];
        &from[..from.partition_point(|(step, _)| step <= steps.end())]
    }

    fn lay_out(&mut self, trace: &Trace, listed: &[&Branch]) {
        let ids: HashSet<_> = listed.iter().map(|branch| branch.id).collect();
        let mut below = HashMap::<Option<BranchId>, Vec<Node>>::default();
        let mut trials = HashMap::<Group, Vec<Node>>::default();
        for branch in listed {
            let parent = trace.ancestry(branch.id).skip(1).find(|one| ids.contains(&one.id));
            let parent = parent.map(|parent| parent.id);
            let Some(group) = parent.zip(branch.experiment.clone()) else {
                below.entry(parent).or_default().push(Node::Branch(branch.id));
                continue;
            };
            let members = trials.entry(group.clone()).or_default();
            if members.is_empty() {
                below.entry(parent).or_default().push(Node::Trials(group, 0));
            }
            members.push(Node::Branch(branch.id));
        }
        let roots = below.remove(&None).unwrap_or_default().into_iter().rev();
        let mut stack: Vec<_> = roots.map(|root| (String::new(), "", root)).collect();
        self.rows.clear();
        while let Some((mut indent, joint, mut node)) = stack.pop() {
            let children = match &mut node {
                Node::Branch(id) => below.remove(&Some(*id)),
                Node::Trials(group, count) => {
                    *count = trials.get(group).map_or(0, Vec::len);
                    trials.remove(group).filter(|_| self.open.contains(group))
                }
            };
            self.rows.push((format!("{indent}{joint}"), node));
            if !joint.is_empty() && indent.chars().count() < 2 * DEEPEST_GUIDE {
                indent += if joint == "└ " { "  " } else { "│ " };
            }
            for (index, child) in children.into_iter().flatten().rev().enumerate() {
                stack.push((indent.clone(), if index == 0 { "└ " } else { "├ " }, child));
            }
        }
    }
}

fn is_focused(app: &App) -> bool {
    app.panes.focus == Focus::Branches
}

fn rebuild(app: &mut App) {
    let App { session: Some(session), panes, .. } = app else { return };
    let (tree, trace, current) = (&mut panes.branches, &session.trace, session.branch.id);
    let is_listed = |branch: &&Branch| !branch.hidden || tree.with_hidden || branch.id == current;
    let listed: Vec<_> = trace.branches().iter().filter(is_listed).collect();
    tree.hidden = trace.branches().len() - listed.len();
    tree.episodes = episode_count(trace);
    let moved = tree.current.replace(current) != Some(current);
    for branch in trace.ancestry(current).filter(|_| moved) {
        tree.open.extend(branch.fork.as_ref().map(|f| f.parent).zip(branch.experiment.clone()));
    }
    let was_on = tree.rows.get(tree.list.selected).map(|(_, node)| node.clone());
    tree.lay_out(trace, &listed);
    let stays = |node: &Node| match (node, &was_on) {
        (Node::Trials(group, _), Some(Node::Trials(old, _))) if !moved => group == old,
        (_, Some(Node::Trials(..))) if !moved => false,
        _ => *node == Node::Branch(current),
    };
    tree.list.selected = tree.rows.iter().position(|(_, node)| stays(node)).unwrap_or(0);
    let leaves = |branch: &&Branch| {
        let fork = branch.fork.as_ref().filter(|_| branch.experiment.is_none())?;
        Some((session.timeline.number_of(fork.at).filter(|_| fork.parent == current)?, branch.id))
    };
    tree.forks = listed.iter().filter_map(leaves).collect();
    tree.forks.sort_unstable();
    tree.figures.clear();
}

/// Shows `branch`: at the same step if the two are related, and otherwise from its start.
fn switch(app: &mut App, branch: BranchId) -> Result<()> {
    let session = app.session()?;
    let root = |id| session.trace.ancestry(id).last().map(|root| root.id);
    let number = if root(branch) == root(session.branch.id) { session.number } else { 1 };
    let was_on_overview = app.panes.overview.is_shown();
    app.show(branch, number)?;
    if was_on_overview {
        app.show_overview();
    }
    Ok(())
}

/// Shows the branch that the cursor has moved to.
fn settle(app: &mut App) -> Result<()> {
    let tree = &app.panes.branches;
    match tree.rows.get(tree.list.selected) {
        Some((_, Node::Branch(id))) => switch(app, *id),
        _ => Ok(()),
    }
}

pub fn move_by(app: &mut App, rows: isize) -> Result<()> {
    let tree = &mut app.panes.branches;
    tree.list.move_by(rows, tree.rows.len());
    settle(app)
}

pub fn point(app: &mut App, input: &Input) -> Result<()> {
    let tree = &mut app.panes.branches;
    if tree.list.input(input, tree.rows.len()) && input.click().is_some() {
        toggle(app)?;
    }
    settle(app)
}

/// Enter opens the experiment under the cursor, or goes to the branch's steps.
pub fn enter(app: &mut App) -> Result<()> {
    let tree = &app.panes.branches;
    if let Some((_, Node::Trials((_, name), _))) = tree.rows.get(tree.list.selected) {
        return app.run("experiments", &name.clone());
    }
    app.panes.focus = Focus::Timeline;
    Ok(())
}

/// Folds or unfolds the trials under the cursor.
pub fn toggle(app: &mut App) -> Result<()> {
    let tree = &mut app.panes.branches;
    if let Some((_, Node::Trials(group, _))) = tree.rows.get(tree.list.selected) {
        if !tree.open.remove(group) {
            tree.open.insert(group.clone());
        }
        rebuild(app);
    }
    Ok(())
}

fn pass(app: &mut App, by: isize) -> Result<()> {
    let current = app.session()?.branch.id;
    let branch = |(_, node): &(String, Node)| match node {
        Node::Branch(id) => Some(*id),
        Node::Trials(..) => None,
    };
    let ids: Vec<_> = app.panes.branches.rows.iter().filter_map(branch).collect();
    let at = ids.iter().position(|id| *id == current).unwrap_or(0) as isize;
    let next = (at + by).checked_rem_euclid(ids.len() as isize);
    next.map_or(Ok(()), |next| switch(app, ids[next as usize]))
}

fn choose(app: &mut App, name: &str) -> Result<()> {
    let trace = app.session()?.trace.clone();
    if !name.is_empty() {
        return switch(app, trace.pick_branch(Some(name))?.id);
    }
    let row = |branch: &Branch| {
        let hidden = if branch.hidden { "  hidden" } else { "" };
        Line::from(vec![branch.name.clone().into(), dim(hidden)])
    };
    let rows = trace.branches().iter().map(row).collect();
    app.push(Picker::new("Branches", rows, move |app, at| switch(app, trace.branches()[at].id)));
    Ok(())
}

fn rename(app: &mut App, name: &str) -> Result<()> {
    let session = app.session()?;
    let id = session.branch.id;
    if name.is_empty() {
        let ask = Prompt::new("Rename to: ", |app, name| match name.trim() {
            "" => Ok(()),
            name => rename(app, name),
        });
        app.push(ask.initial(&session.branch.name));
        return Ok(());
    }
    if name != session.branch.name {
        check_branch_name(name, session.trace.branches())?;
    }
    let update = BranchUpdate { name: Some(name.into()), ..BranchUpdate::default() };
    app.write(|writer| writer.update_branch(id, update))
}

fn hide(app: &mut App, _: &str) -> Result<()> {
    let branch = app.session()?.branch.clone();
    let update = BranchUpdate { hidden: Some(!branch.hidden), ..BranchUpdate::default() };
    app.write(|writer| writer.update_branch(branch.id, update))?;
    if !branch.hidden {
        app.say(format!("{} is hidden. `:hidden` lists it again.", branch.name));
        branch.fork.map(|fork| switch(app, fork.parent)).transpose()?;
    }
    Ok(())
}

fn figures(app: &App, session: &Session, branch: &Branch) -> Line<'static> {
    let (trace, theme) = (&session.trace, theme());
    let mut timeline = trace.timeline(branch.id);
    let cost = |timeline: &_| app.prices.total(&trace.totals(timeline)).dollars;
    let (mut text, mut spent) = (plural(timeline.len(), "step"), cost(&timeline));
    if let Some(fork) = &branch.fork {
        let at = trace.timeline(fork.parent).number_of(fork.at).unwrap_or(fork.shared + 1);
        text = format!("from {at} · {text}");
        timeline.truncate(fork.shared);
        spent = spent.map(|all| (all - cost(&timeline).unwrap_or(0.0)).max(0.0));
    }
    text.extend(spent.filter(|spent| *spent > 0.0).map(|spent| format!(" · {}", dollars(spent))));
    let state = match (&branch.ending, branch.passed) {
        _ if branch.hidden => dim("hidden  "),
        (None, _) if trace.state(branch) == BranchState::Recording => {
            span("running  ", theme.warning)
        }
        (None, _) => span("cut off  ", theme.error),
        (_, Some(true)) => span("✓ ", theme.ok),
        (_, Some(false)) => span("✗ ", theme.error),
        (Some(Ending::Finished | Ending::Exited { code: 0 }), _) => "".into(),
        (Some(Ending::Exited { code }), _) => span(format!("exit {code}  "), theme.error),
        (Some(_), _) => span("stopped  ", theme.warning),
    };
    Line::from(vec![state, dim(text), " ".into()])
}

pub fn draw(frame: &mut Frame, pane: Pane, app: &mut App) {
    let mut tree = std::mem::take(&mut app.panes.branches);
    let Tree { rows, list, open, figures: known, hidden, .. } = &mut tree;
    let aside = if *hidden > 0 { format!("{hidden} hidden") } else { String::new() };
    pane.frame(frame, &app.keymap.label("branches"), pane.title("Branches"), dim(aside).into());
    list.inactive = !pane.focused;
    list.draw(frame, pane.inside(), rows.len(), |index, width| {
        let (guide, node) = &rows[index];
        let guide = dim(guide);
        match (node, app.session()) {
            (Node::Trials(group, count), _) => {
                let sign = dim(if open.contains(group) { "▾ " } else { "▸ " });
                let left = vec![guide, sign, group.1.clone().into()];
                spread(left, dim(format!("{} ", plural(*count, "trial"))), width)
            }
            (Node::Branch(id), Ok(session)) if let Some(branch) = session.trace.branch(*id) => {
                let right = known.entry(*id).or_insert_with(|| figures(app, session, branch));
                spread(vec![guide, branch.name.clone().into()], right.clone(), width)
            }
            _ => Line::default(),
        }
    });
    app.panes.branches = tree;
}
