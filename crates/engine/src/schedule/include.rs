//! Dynamic includes. Hosts that ask for the same file with the same variables go through one copy of it together.

use std::sync::Arc;

use callsheet_events::{Event, Outcome, Status, TaskInfo};
use callsheet_playbook::{Fault, LoadError, Loading, Node, Role, Task};
use callsheet_value::{Dict, Str, Value, dict};
use foldhash::{HashMap, HashSet};

use super::batch::Seat;
use super::commit::Writes;
use super::passage::Passage;
use super::walk::Walker;
use super::{Flow, Halt};

/// One host's request, for one item.
pub(super) struct Wanted {
    pub seat: Seat,
    pub args: Dict,
    pub loop_vars: Dict,
    pub label: Option<Value>,
}

struct Group {
    first: Wanted,
    seats: Vec<Seat>,
}

/// A host whose loop repeats an item joins a second group, and every host meets its items in its own order.
fn grouped(wanted: Vec<Wanted>) -> Vec<Group> {
    let mut groups: Vec<Group> = Vec::new();
    let mut positions: HashMap<String, Vec<usize>> = HashMap::default();
    let mut reached: Option<(Seat, usize)> = None;
    for one in wanted {
        let from = reached.filter(|(seat, _)| *seat == one.seat).map_or(0, |(_, position)| position + 1);
        let alike = positions.entry(Value::list([one.args.clone(), one.loop_vars.clone()]).repr()).or_default();
        let position = alike.get(alike.partition_point(|position| *position < from)).copied().unwrap_or(groups.len());
        reached = Some((one.seat, position));
        match groups.get_mut(position) {
            Some(group) => group.seats.push(one.seat),
            None => {
                alike.push(position);
                groups.push(Group { seats: vec![one.seat], first: one });
            }
        }
    }
    groups
}

impl Walker<'_> {
    pub fn include(
        &mut self,
        task: &Task,
        info: &Arc<TaskInfo>,
        wanted: Vec<Wanted>,
        mut passage: Passage,
        fatal: bool,
    ) -> Flow<Passage> {
        if wanted.is_empty() {
            return Ok(passage);
        }
        let mut going: HashSet<Seat> = passage.going.iter().copied().collect();
        let mut loaded = Vec::new();
        for mut group in grouped(wanted) {
            match self.load(task, &group) {
                Ok(nodes) => loaded.push((nodes, group.seats)),
                Err(LoadError { fault: Fault::Invalid, diagnostic }) => return Err(Halt::Invalid(diagnostic).into()),
                Err(missing) => {
                    group.seats.retain(|seat| going.remove(seat));
                    self.could_not_load(task, info, missing, &group.seats, &mut passage)?;
                }
            }
        }
        self.batch.engine.pass_on_warnings();
        if fatal && going.len() < passage.going.len() {
            passage.going.retain(|seat| going.contains(seat));
            self.fail_the_rest(task.span, &mut passage, false);
            return Ok(passage);
        }
        for (nodes, mut seats) in loaded {
            seats.retain(|seat| going.remove(seat));
            let known = self.fatal_tasks.len();
            let inner = self.nodes(&nodes, seats)?;
            // As `apart` does, but at no cost for each host that waits: there may be a group for every host.
            if let Some(&fatal) = self.fatal_tasks.get(known) {
                let mut waiting =
                    Passage::of(passage.going.iter().copied().filter(|seat| going.remove(seat)).collect());
                self.fail_the_rest(fatal, &mut waiting, false);
                passage.failed.extend(waiting.failed);
            }
            going.extend(inner.going);
            passage.failed.extend(inner.failed);
            passage.left_role.extend(inner.left_role);
        }
        passage.going.retain(|seat| going.contains(seat));
        Ok(passage)
    }

    fn load(&self, task: &Task, group: &Group) -> Result<Vec<Node>, LoadError> {
        let (batch, engine) = (self.batch, &self.batch.engine);
        let Wanted { args, loop_vars, label, .. } = &group.first;
        let known = batch.variables().roles.clone();
        let known_count = known.len();
        let mut loading = Loading::new(&engine.project, &**engine, known);
        let (what, nodes) = if task.native() == Some("include_role") {
            let name = args.get("name").or(args.get("role")).map(Value::to_text).unwrap_or_default();
            (name, vec![loading.include_role(task, args, loop_vars)?])
        } else {
            let path = loading.included_path(task, args)?;
            (path.display().to_string(), loading.include_tasks(task, &path, loop_vars)?)
        };
        loading.warnings.into_iter().for_each(|warning| engine.warn(warning));
        let mut state = batch.state.lock();
        state.handlers.add(loading.handlers);
        let is_new = |role: &Arc<Role>| {
            role.definition.public
                && state.variables.roles.last().is_none_or(|last| last.definition.key != role.definition.key)
        };
        let public: Vec<_> = loading.roles.drain(known_count..).filter(is_new).collect();
        if !public.is_empty() {
            Arc::make_mut(&mut state.variables).add_roles(&public, engine.project.settings.merge);
        }
        drop(state);
        let mut ledger = engine.ledger.lock();
        group.seats.iter().for_each(|seat| ledger.tally(batch.hosts[*seat]).ok += 1);
        drop(ledger);
        engine.emit(&Event::Included { what: &what, hosts: &self.names(&group.seats), label: label.as_ref() });
        Ok(nodes)
    }

    fn names(&self, seats: &[Seat]) -> Vec<Str> {
        seats.iter().map(|seat| self.batch.names[*seat].clone()).collect()
    }

    /// `ignore_errors` does not excuse a file that is missing.
    fn could_not_load(
        &self,
        task: &Task,
        info: &Arc<TaskInfo>,
        error: LoadError,
        seats: &[Seat],
        passage: &mut Passage,
    ) -> Flow<()> {
        let (batch, engine) = (self.batch, &self.batch.engine);
        let result = dict! { "changed" => false, "failed" => true, "reason" => error.diagnostic.message.as_str() };
        let mut writes = Writes::new(engine);
        for &seat in seats {
            engine.emit(&Event::Finished(&Outcome::new(info, &batch.names[seat], Status::Failed, result.clone())));
            if self.rescuing {
                engine.ledger.lock().tally(batch.hosts[seat]).rescued += 1;
                writes.set_failure(batch.hosts[seat], task, info, result.clone());
            } else {
                engine.ledger.lock().tally(batch.hosts[seat]).failed += 1;
            }
            self.fail(seat, passage);
        }
        engine.emit(&Event::Explained { diagnostic: &error.diagnostic, task: info, hosts: &self.names(seats) });
        writes.finish()?;
        batch.check_failures(0)
    }
}
