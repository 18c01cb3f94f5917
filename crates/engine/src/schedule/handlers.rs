//! Which handlers a notification means.

use std::collections::BTreeSet;
use std::sync::Arc;

use callsheet_playbook::{HandlerGroup, Task};
use callsheet_source::Diagnostic;
use callsheet_templar::is_template;
use foldhash::{HashMap, HashSet};

use crate::Engine;
use crate::vars::{Layers, PlayVars};

/// A play's handlers. Each is known by its index in the order of definition, which is the order in which they run.
#[derive(Default)]
pub(super) struct Handlers {
    tasks: Vec<Arc<Task>>,
    /// By index, once rendered.
    names: Vec<Option<String>>,
    /// The indexes, with the one that wins a clash of names last.
    by_strength: Vec<usize>,
    /// Those whose names are not rendered yet.
    unnamed: Vec<usize>,
    is_indexed: bool,
    /// Every name and topic.
    known: Arc<HashSet<String>>,
    /// For each of those, the titles of the handlers that it means.
    pub titles: Arc<HashMap<String, Vec<String>>>,
    named: HashMap<String, usize>,
    /// For each topic the listeners, the strongest last.
    listening: HashMap<String, Vec<usize>>,
}

impl Handlers {
    pub fn add(&mut self, groups: &[HandlerGroup]) {
        for group in groups {
            let indexes = self.tasks.len()..self.tasks.len() + group.len();
            self.tasks.extend(group.iter().cloned());
            self.names.resize(self.tasks.len(), None);
            self.unnamed.extend(indexes.clone().filter(|index| self.tasks[*index].name.is_some()));
            self.by_strength.extend(indexes.rev());
            self.is_indexed = false;
        }
    }

    pub fn task(&self, index: usize) -> &Arc<Task> {
        &self.tasks[index]
    }

    /// What may be notified. A name that could not be rendered is tried again each time, since a later role may
    /// define what it needs.
    pub fn resolve(&mut self, engine: &Engine, play: &Arc<PlayVars>) -> Arc<HashSet<String>> {
        for index in std::mem::take(&mut self.unnamed) {
            self.names[index] = rendered_name(engine, play, &self.tasks[index]);
            match self.names[index] {
                Some(_) => self.is_indexed = false,
                None => self.unnamed.push(index),
            }
        }
        if !std::mem::replace(&mut self.is_indexed, true) {
            self.index();
        }
        self.known.clone()
    }

    fn index(&mut self) {
        self.named.clear();
        self.listening.clear();
        for &index in &self.by_strength {
            let handler = &self.tasks[index];
            let spellings = |name: &String| {
                let roles = handler.context.role.iter().flat_map(|it| [&it.definition.name, &it.definition.full_name]);
                roles.map(|role| format!("{role} : {name}")).chain([name.clone()]).collect::<BTreeSet<_>>()
            };
            self.named.extend(self.names[index].iter().flat_map(spellings).map(|name| (name, index)));
            // A topic is never a template.
            for topic in handler.listen.iter().flat_map(|topic| spellings(&topic.to_text())) {
                self.listening.entry(topic).or_default().push(index);
            }
        }
        self.known = Arc::new(self.named.keys().chain(self.listening.keys()).cloned().collect());
        let titles =
            |name: &String| self.meant_by(name).iter().map(|index| self.tasks[*index].handler_title()).collect();
        self.titles = Arc::new(self.known.iter().map(|name| (name.clone(), titles(name))).collect());
    }

    /// The handlers with this [`Task::handler_title`]. Of several with one name, only the strongest ever runs.
    pub fn titled(&self, title: &str) -> Vec<usize> {
        let strongest_first = self.by_strength.iter().rev().copied();
        let mut indexes: Vec<_> = strongest_first.filter(|index| self.tasks[*index].handler_title() == title).collect();
        if indexes.first().is_some_and(|index| self.tasks[*index].name.is_some()) {
            indexes.truncate(1);
        }
        indexes
    }

    /// The handler of that name, and one listener of each name.
    pub fn meant_by(&self, notification: &str) -> Vec<usize> {
        let mut seen = HashSet::default();
        let listeners = self.listening.get(notification).into_iter().flatten().rev();
        let listeners = listeners.filter(|index| self.names[**index].as_ref().is_none_or(|name| seen.insert(name)));
        self.named.get(notification).into_iter().chain(listeners).copied().collect()
    }
}

/// A handler's name is rendered without a host; one that needs a host can be reached only by `listen`.
fn rendered_name(engine: &Engine, play: &Arc<PlayVars>, handler: &Task) -> Option<String> {
    let written = handler.name.as_ref()?;
    if !is_template(written) {
        return Some(written.to_string());
    }
    let layers = Layers::new(engine, play.clone(), &handler.context, handler.search_path.clone());
    let name = layers.hostless_scope(engine).ok().and_then(|scope| scope.render(&written.into()).ok());
    if name.is_none() && handler.listen.is_empty() {
        let warning = format!("Handler '{written}' is unusable: its name needs a host or an undefined variable");
        engine.warn(Diagnostic::new(warning).at(handler.span).hint("give it a `listen` topic"));
    }
    name.map(|name| name.to_text())
}

/// Such a handler has run only once what it included has.
pub(super) fn is_include(handler: &Task) -> bool {
    matches!(handler.native(), Some("include_role" | "include_tasks"))
}
