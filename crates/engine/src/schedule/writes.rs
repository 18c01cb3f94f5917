//! Applies tasks' effects to hosts' variables and to the inventory.

use std::sync::Arc;

use callsheet_events::TaskInfo;
use callsheet_inventory::HostId;
use callsheet_playbook::{Keyword, Task, combine};
use callsheet_source::Diagnostic;
use callsheet_value::{Dict, Str, Trust, Value, dict};
use foldhash::HashSet;

use crate::Engine;
use crate::task::{Effect, add_exceptions};
use crate::vars::VariableStore;

/// Changes to hosts' variables, which the memo must hear of when they are made.
pub(super) struct Writes<'a> {
    engine: &'a Engine,
    store: Arc<VariableStore>,
    names: HashSet<Str>,
    /// Made together at the end, since each change of the inventory may copy it.
    regroupings: Vec<(HostId, Effect)>,
}

impl<'a> Writes<'a> {
    pub fn new(engine: &'a Engine) -> Self {
        Self { engine, store: engine.store(), names: HashSet::default(), regroupings: Vec::new() }
    }

    fn note(&mut self, values: &Dict) {
        for name in values.keys().filter_map(Value::as_text) {
            if !self.names.contains(name) {
                self.names.insert(name.clone());
            }
        }
    }

    pub fn set(&mut self, host: HostId, values: &Dict, loaded: bool) {
        let merge = self.store.merge;
        self.store.update(host, |runtime_vars| match loaded {
            true if merge || runtime_vars.included.is_empty() => {
                runtime_vars.included = combine(&runtime_vars.included, values, true)
            }
            true => runtime_vars.included.extend(values.iter()),
            false => runtime_vars.set.extend(values.iter()),
        });
        self.note(values);
    }

    /// What a `rescue` may read.
    pub fn set_failure(&mut self, host: HostId, task: &Task, info: &TaskInfo, mut result: Dict) {
        if self.engine.rules.failures_have_exception {
            add_exceptions(&mut result, task.looping.is_some());
        }
        let result = Value::from(result).with_trust(Trust::Unsafe);
        self.set(
            host,
            &dict! { "ansible_failed_task" => described(task, info), "ansible_failed_result" => result },
            false,
        );
    }

    /// `sharers` are the hosts that the task ran for.
    pub fn apply(&mut self, effect: Effect, sharers: &[HostId]) {
        match &effect {
            Effect::Set { host, values } | Effect::Load { host, values } => {
                let loaded = matches!(effect, Effect::Load { .. });
                host.as_ref()
                    .map_or(sharers, std::slice::from_ref)
                    .iter()
                    .for_each(|host| self.set(*host, values, loaded));
            }
            Effect::Facts { host, facts } => {
                for host in host.as_ref().map_or(sharers, std::slice::from_ref) {
                    self.store.add_facts(*host, facts).unwrap_or_else(|problem| self.engine.warn(problem));
                }
                self.note(&facts.injected);
                self.names.insert("ansible_facts".into());
            }
            Effect::Stats { data, per_host, aggregate } => {
                let mut run = self.engine.run_state.lock();
                match per_host {
                    true => sharers
                        .iter()
                        .for_each(|host| run.add_stats(self.store.inventory.name(*host), data, *aggregate)),
                    false => run.add_stats("_run", data, *aggregate),
                }
            }
            Effect::AddHost { .. } | Effect::Join { .. } | Effect::Include { .. } => {
                self.regroupings.push((sharers[0], effect))
            }
        }
    }

    pub fn finish(self) -> Result<(), Diagnostic> {
        let Self { engine, store, names, regroupings } = self;
        drop(store);
        for name in &names {
            engine.templar.wrote(name);
            engine.warn_if_reserved(name);
        }
        if regroupings.is_empty() {
            return Ok(());
        }
        let changed = Arc::make_mut(&mut engine.store.write()).change_inventory(|inventory| {
            regroupings.into_iter().try_for_each(|(host, effect)| match effect {
                Effect::AddHost { name, groups, vars } => inventory.add_host(&name, &groups, vars).map(drop),
                Effect::Join { group, parents } => inventory.add_to_group(host, &group, &parents).map(drop),
                _ => Ok(()),
            })
        });
        engine.templar.new_epoch();
        changed
    }
}

/// `ansible_failed_task`: the task as written.
fn described(task: &Task, info: &TaskInfo) -> Value {
    let context = &task.context;
    let mut fields = dict! {
        "name" => task.name.as_ref().map_or("".into(), Value::from),
        "action" => &task.action,
        "args" => task.args.clone(),
        "when" => context.when.clone(),
        "tags" => Value::list(info.tags.iter().map(String::as_str)),
        "vars" => task.own_vars.clone(),
        "register" => task.register.clone(),
        "loop" => task.looping.as_ref().map(|looping| &looping.items),
        "changed_when" => task.changed_when.clone(),
        "failed_when" => task.failed_when.clone(),
        "until" => task.until.clone(),
        "uuid" => format!("{:032x}", task.id),
    };
    fields.extend(Keyword::ALL.iter().map(|keyword| (keyword.name(), context.values(*keyword).next())));
    Value::from(fields).with_trust(Trust::Unsafe)
}
