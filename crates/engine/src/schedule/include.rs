//! Dynamic includes. Hosts that ask for the same file with the same variables go through one copy of it together.

use std::collections::BTreeMap;
use std::sync::Arc;

use callsheet_events::{Event, Outcome, Status, TaskInfo};
use callsheet_playbook::{LoadError, LoadFailure, Loading, Node, Role, Task};
use callsheet_source::Diagnostic;
use callsheet_value::{Str, Value, dict};
use foldhash::HashMap;

use super::batch::{Batch, HostIndex};
use super::commit::{HostOutcomes, IncludeRequest};
use super::halt::Halt;
use super::program::Compiler;
use super::state_machine::{Item, Items, Transition};

struct Group {
    first: IncludeRequest,
    hosts: Vec<HostIndex>,
}

/// A host whose loop repeats an item joins a second group, and every host meets its items in its own order.
fn grouped(wanted: Vec<IncludeRequest>) -> Vec<Group> {
    let mut groups: Vec<Group> = Vec::new();
    let mut positions: HashMap<String, Vec<usize>> = HashMap::default();
    let mut reached: Option<(HostIndex, usize)> = None;
    for one in wanted {
        let from = reached.filter(|(host, _)| *host == one.host).map_or(0, |(_, position)| position + 1);
        let alike = positions.entry(Value::list([one.args.clone(), one.loop_vars.clone()]).repr()).or_default();
        let position = alike.get(alike.partition_point(|position| *position < from)).copied().unwrap_or(groups.len());
        reached = Some((one.host, position));
        match groups.get_mut(position) {
            Some(group) => group.hosts.push(one.host),
            None => {
                alike.push(position);
                groups.push(Group { hosts: vec![one.host], first: one });
            }
        }
    }
    groups
}

pub(super) fn load(
    batch: &Batch,
    task: &Task,
    info: &Arc<TaskInfo>,
    requests: Vec<IncludeRequest>,
    outcomes: &mut HostOutcomes,
) -> Result<(), Halt> {
    if requests.is_empty() {
        return Ok(());
    }
    let (mut included, mut failed) = (BTreeMap::<HostIndex, Vec<_>>::new(), Vec::new());
    for group in grouped(requests) {
        match load_group(batch, task, &group) {
            Ok(nodes) => {
                let compiler = Compiler { engine: &batch.engine, variables: &batch.variables() };
                let (items, mut state): (Items<_>, _) = (compiler.tasks(&nodes)?.into(), batch.state.lock());
                state.includes += 1;
                for host in group.hosts {
                    included.entry(host).or_default().push(Item::Included(state.includes, items.clone()));
                }
            }
            Err(LoadError { fault: LoadFailure::Invalid, diagnostic }) => return Err(Halt::Invalid(diagnostic)),
            Err(LoadError { fault: LoadFailure::MissingRoleFile, diagnostic })
                if !batch.engine.rules.role_files_are_rescuable =>
            {
                return Err(Halt::Invalid(diagnostic));
            }
            Err(missing) => {
                report_missing(batch, info, &missing.diagnostic, &group.hosts);
                failed.extend(group.hosts);
            }
        }
    }
    batch.engine.pass_on_warnings();
    failed.sort();
    failed.dedup();
    let mut state = batch.state.lock();
    for &host in &failed {
        included.remove(&host);
        state.marked_failed.insert(host);
        state.apply(batch, host, Transition::Fail);
    }
    included.into_iter().for_each(|(host, items)| state.apply(batch, host, Transition::Include(items.into())));
    outcomes.failed.extend(failed);
    outcomes.failed.sort();
    Ok(())
}

fn load_group(batch: &Batch, task: &Task, group: &Group) -> Result<Vec<Node>, LoadError> {
    let engine = &batch.engine;
    let IncludeRequest { args, loop_vars, label, .. } = &group.first;
    let known = batch.variables().roles.clone();
    let known_count = known.len();
    let functions = || ["filter", "test"].map(|kind| engine.project.catalog.local(kind));
    let functions_before = functions();
    let mut loading = Loading::new(&engine.project, &**engine, known);
    let (what, nodes) = if task.native() == Some("include_role") {
        let name = args.get("name").or(args.get("role")).map(Value::to_text).unwrap_or_default();
        (name, vec![loading.include_role(task, args, loop_vars)?])
    } else {
        let (path, nodes) = loading.include_tasks(task, args, loop_vars)?;
        (callsheet_bytes::from_os(path), nodes)
    };
    if functions() != functions_before {
        engine.templar.plugins_changed();
    }
    loading.warnings.into_iter().for_each(|warning| engine.warn(warning));
    let mut state = batch.state.lock();
    state.handlers.add(&loading.handlers);
    let is_new = |role: &Arc<Role>| {
        role.definition.public
            && state.variables.roles.last().is_none_or(|last| last.definition.key != role.definition.key)
    };
    let public: Vec<_> = loading.roles.drain(known_count..).filter(is_new).collect();
    if !public.is_empty() {
        Arc::make_mut(&mut state.variables).add_roles(&public, engine.project.settings.merge);
    }
    drop(state);
    let mut run = engine.run_state.lock();
    group.hosts.iter().for_each(|host| run.stats_of(batch.ids[*host]).ok += 1);
    drop(run);
    engine.emit(&Event::Included { what: &what, hosts: &names(batch, &group.hosts), label: label.as_ref() });
    Ok(nodes)
}

fn names(batch: &Batch, hosts: &[HostIndex]) -> Vec<Str> {
    hosts.iter().map(|host| batch.names[*host].clone()).collect()
}

/// `ignore_errors` does not excuse a file that is missing, and the recap counts it as failed even if it is rescued.
fn report_missing(batch: &Batch, info: &Arc<TaskInfo>, diagnostic: &Diagnostic, hosts: &[HostIndex]) {
    let engine = &batch.engine;
    let result = dict! { "changed" => false, "failed" => true, "reason" => diagnostic.message.as_str() };
    for &host in hosts {
        engine.emit(&Event::Finished(&Outcome::new(info, &batch.names[host], Status::Failed, result.clone())));
        engine.run_state.lock().stats_of(batch.ids[host]).failed += 1;
    }
    engine.emit(&Event::Explained { diagnostic, task: info, hosts: &names(batch, hosts) });
}
