//! Which handlers a notification means, and running them in the order they were defined.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use callsheet_events::Event;
use callsheet_playbook::{HandlerGroup, Task};
use callsheet_source::Diagnostic;
use callsheet_templar::is_template;
use callsheet_value::Value;
use foldhash::{HashMap, HashSet};

use super::Flow;
use super::batch::{Seat, SeatState};
use super::passage::Passage;
use super::walk::Walker;
use crate::Engine;
use crate::vars::{Layers, PlayVars};

#[derive(Default)]
pub(super) struct Handlers {
    /// In the order of definition.
    tasks: Vec<Arc<Task>>,
    /// Groups whose names are not rendered and indexed yet.
    new: Vec<HandlerGroup>,
    /// Every name and topic.
    known: Arc<HashSet<String>>,
    named: HashMap<String, usize>,
    /// For each topic the listeners, with the one that wins a clash of names last.
    listening: HashMap<String, Vec<(Option<String>, usize)>>,
}

impl Handlers {
    pub fn new(groups: &[HandlerGroup]) -> Self {
        Self { new: groups.to_vec(), ..Self::default() }
    }

    pub fn add(&mut self, groups: Vec<HandlerGroup>) {
        self.new.extend(groups);
    }

    /// A handler's name is rendered without a host; one that needs a host can be reached only by `listen`.
    fn index(&mut self, engine: &Engine, play: &Arc<PlayVars>) {
        for group in std::mem::take(&mut self.new) {
            let first = self.tasks.len();
            for (offset, handler) in group.iter().enumerate().rev() {
                let rendered = |name: &Value| match name.as_text() {
                    Some(text) if is_template(text) => {
                        let layers = Layers::new(engine, play.clone(), &handler.context, handler.search_path.clone());
                        Some(layers.hostless_scope(engine).ok()?.render(name).ok()?.to_text())
                    }
                    _ => Some(name.to_text()),
                };
                let name = handler.name.as_ref().and_then(|name| rendered(&name.into()));
                if let Some(written) = handler.name.as_ref().filter(|_| name.is_none() && handler.listen.is_empty()) {
                    let warning =
                        format!("Handler '{written}' is unusable: its name needs a host or an undefined variable");
                    engine.warn(Diagnostic::new(warning).at(handler.span).hint("give it a `listen` topic"));
                }
                let spellings = |name: &String| {
                    let roles = handler
                        .context
                        .role
                        .iter()
                        .flat_map(|role| [&role.definition.name, &role.definition.full_name]);
                    roles.map(|role| format!("{role} : {name}")).chain([name.clone()]).collect::<BTreeSet<_>>()
                };
                for name in name.iter().flat_map(spellings) {
                    Arc::make_mut(&mut self.known).insert(name.clone());
                    self.named.insert(name, first + offset);
                }
                // A topic is never a template.
                for topic in handler.listen.iter().flat_map(|topic| spellings(&topic.to_text())) {
                    Arc::make_mut(&mut self.known).insert(topic.clone());
                    self.listening.entry(topic).or_default().push((name.clone(), first + offset));
                }
            }
            self.tasks.extend(group);
        }
    }

    fn meant(&self, notification: &str) -> Vec<usize> {
        let mut seen = HashSet::default();
        let listeners = self.listening.get(notification).into_iter().flatten().rev();
        let listeners = listeners.filter(|(name, _)| name.as_ref().is_none_or(|name| seen.insert(name)));
        self.named.get(notification).copied().into_iter().chain(listeners.map(|(_, index)| *index)).collect()
    }
}

impl Walker<'_> {
    pub fn known_handlers(&self) -> Arc<HashSet<String>> {
        let state = &mut *self.batch.state.lock();
        state.handlers.index(&self.batch.engine, &state.variables);
        state.handlers.known.clone()
    }

    pub fn notify<'n>(&self, seat: Seat, notifications: impl Iterator<Item = &'n String>, by: &Task) -> Flow<()> {
        let engine = &self.batch.engine;
        for notification in notifications {
            let known = self.known_handlers();
            let mut state = self.batch.state.lock();
            if !known.contains(notification) {
                let message = format!(
                    "The requested handler '{notification}' was not found in either the main handlers list nor in the listening handlers list"
                );
                let known = known.iter().map(String::as_str);
                let missing = Diagnostic::new(message).at(by.span).suggest(notification, known);
                if engine.config.flag("ERROR_ON_MISSING_HANDLER") {
                    return Err(missing.into());
                }
                engine.warn(missing);
            } else if !state.seats[seat].notifications.contains(notification) {
                state.seats[seat].notifications.push(notification.clone());
            }
        }
        Ok(())
    }

    /// Runs the notified handlers. One that notifies a later handler has it run now, an earlier one at the next flush.
    pub fn flush(&mut self, seats: Vec<Seat>) -> Flow<Passage> {
        let batch = self.batch;
        let mut due: BTreeMap<usize, BTreeSet<Seat>> = BTreeMap::new();
        let mut passage = Passage::of(seats);
        self.collect(&passage.going, 0, &mut due);
        let outer = std::mem::replace(&mut self.in_handlers, true);
        while let Some((index, notified)) = due.pop_first() {
            let handler = batch.state.lock().handlers.tasks[index].clone();
            let mut running = Passage::of(passage.going.extract_if(.., |seat| notified.contains(seat)).collect());
            // A host that has failed keeps its notifications, in case it is rescued.
            for &seat in passage.failed.iter().filter(|seat| notified.contains(seat)) {
                batch.state.lock().seats[seat].postponed.push(index);
            }
            self.apart(&mut passage, |walker| {
                running.then(|seats| walker.task(&handler, seats))?;
                walker.collect(&running.going, index + 1, &mut due);
                Ok(running)
            })?;
        }
        self.in_handlers = outer;
        Ok(passage)
    }

    /// Turns notifications into handlers that are due, leaving those for handlers before `from`.
    fn collect(&self, seats: &[Seat], from: usize, due: &mut BTreeMap<usize, BTreeSet<Seat>>) {
        let batch = self.batch;
        let state = &mut *batch.state.lock();
        for &seat in seats {
            let SeatState { notifications, postponed, .. } = &mut state.seats[seat];
            for notification in notifications.drain(..) {
                state.handlers.index(&batch.engine, &state.variables);
                batch.engine.emit(&Event::Notified { handler: &notification, host: &batch.names[seat] });
                postponed.extend(state.handlers.meant(&notification));
            }
            // A handler that notifies itself has just run.
            postponed.retain(|index| index + 1 != from);
            for index in postponed.extract_if(.., |index| *index >= from) {
                due.entry(index).or_default().insert(seat);
            }
        }
    }
}
