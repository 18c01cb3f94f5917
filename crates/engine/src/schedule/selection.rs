//! Which tasks `--tags` and `--skip-tags` select, and which hosts `--limit` does.

use std::collections::BTreeSet;
use std::sync::Arc;

use callsheet_inventory::HostId;
use callsheet_playbook::{Context, Play, Playbook, Task, walk_tasks};
use callsheet_search::Found;
use callsheet_source::Diagnostic;
use callsheet_templar::{Scope, is_template};
use callsheet_value::{Dict, Trust, Value};

use crate::Engine;
use crate::vars::{Layers, PlayVars};

/// What is known of a play before it runs.
pub struct Listing {
    pub tags: Vec<String>,
    /// The tasks that the tags select, each with its own.
    pub tasks: Vec<(Arc<Task>, Vec<String>)>,
}

impl Engine {
    /// Tags, rendered without a host, in order and without repeats.
    pub(super) fn tags(&self, play: &Arc<PlayVars>, context: &Context) -> Result<Vec<String>, Diagnostic> {
        let mut tags = BTreeSet::new();
        let mut pending = context.tags.clone();
        while let Some(tag) = pending.pop() {
            match tag {
                Value::List(more) => pending.extend(more.iter().cloned()),
                Value::Str(ref text) if is_template(text) => {
                    let layers = Layers::new(self, play.clone(), context, [play.head.dir.clone()].into());
                    pending.push(layers.hostless_scope(self)?.render(&tag)?.with_trust(Trust::Plain));
                }
                tag => drop(tags.insert(tag.to_text())),
            }
        }
        Ok(tags.into_iter().collect())
    }

    fn named_tags(&self) -> impl Iterator<Item = &String> {
        let special = ["all", "always", "never", "tagged", "untagged", ""];
        self.options.tags.iter().chain(&self.options.skip_tags).filter(move |tag| !special.contains(&tag.as_str()))
    }

    /// Warns of each tag on the command line that no task has. Before the run it says nothing if includes or
    /// templates may yet bring more.
    pub fn warn_of_unknown_tags(&self, playbooks: &[Playbook], has_run: bool) {
        if self.named_tags().next().is_none() {
            return;
        }
        let (mut known, mut may_grow) = (self.run_state.lock().tags_met.clone(), false);
        for nodes in playbooks.iter().flat_map(|playbook| &playbook.plays).flat_map(|play| &play.sections) {
            walk_tasks(nodes, true, &mut |task| {
                may_grow |= matches!(task.native(), Some("include_tasks" | "include_role"));
                let tags = task.context.tags.iter().flat_map(|tag| tag.as_list().unwrap_or(std::slice::from_ref(tag)));
                known.extend(tags.map(Value::to_text));
            });
        }
        if !has_run && (may_grow || known.iter().any(|tag| tag.contains('{'))) {
            return;
        }
        for tag in self.named_tags().filter(|tag| !known.contains(*tag)) {
            let mut warning = Diagnostic::new(format!("no task has the tag `{tag}`"));
            if may_grow {
                warning = warning.note("the tasks of an include are seen only if the include itself is selected");
            }
            self.warn(warning.suggest(tag, known.iter().map(String::as_str)));
        }
    }

    pub(super) fn selects(&self, tags: &[String]) -> bool {
        if self.named_tags().next().is_some() {
            self.run_state.lock().tags_met.extend(tags.iter().cloned());
        }
        let has = |tag: &str| tags.iter().any(|own| own == tag) || tags.is_empty() && tag == "untagged";
        let wanted = |tag: &String| match tag.as_str() {
            "all" if !has("never") => true,
            "tagged" if !has("never") && !tags.is_empty() => true,
            tag => has(tag),
        };
        let unwanted = |tag: &String| match tag.as_str() {
            "all" => !has("always"),
            "tagged" if !tags.is_empty() => true,
            tag => has(tag),
        };
        (has("always") || self.options.tags.iter().any(wanted)) && !self.options.skip_tags.iter().any(unwanted)
    }

    pub fn listing(&self, play: &Play) -> Result<Listing, Diagnostic> {
        let variables =
            Arc::new(PlayVars::new(play.head.clone(), &Dict::new(), &play.roles, self.project.settings.merge));
        let (mut written, mut tasks) = (Vec::new(), Vec::new());
        play.sections.iter().for_each(|nodes| walk_tasks(nodes, false, &mut |task| written.push(task.clone())));
        for task in written {
            let tags = self.tags(&variables, &task.context)?;
            tasks.extend(self.selects(&tags).then_some((task, tags)));
        }
        Ok(Listing { tags: self.tags(&variables, &play.context)?, tasks })
    }

    /// Tells the bridge of the modules that a play runs unless a task fails. One that might be skipped starts no
    /// Python.
    pub(super) fn warm_up_python(&self, play: &Play) {
        let is_python = |task: &Task| task.resolved.as_ref().is_some_and(|it| matches!(it.found, Found::Python { .. }));
        let mut any = false;
        play.sections.iter().for_each(|nodes| walk_tasks(nodes, false, &mut |task| any |= is_python(task)));
        let (true, Some(bridge)) = (any && !self.options.step, self.bridge()) else { return };
        let tasks = self.listing(play).map(|listing| listing.tasks).unwrap_or_default();
        let certain = tasks.iter().map(|(task, _)| task).take_while(|task| !task.action.ends_with("meta"));
        let certain =
            certain.filter(|task| is_python(task) && task.context.when.is_empty() && self.surely_has_items(task));
        bridge.expect(certain.filter_map(|task| task.resolved.clone()).collect());
    }

    fn surely_has_items(&self, task: &Task) -> bool {
        let Some(looping) = &task.looping else { return true };
        let is_constant =
            |text| self.templar.template_uses(text).is_ok_and(|it| it.variables.iter().all(|name| &**name == "range"));
        let items = match &looping.items {
            _ if looping.lookup.is_some() => None,
            Value::Str(text) if is_constant(text) => {
                Scope::new(self.templar.clone(), Arc::new(Dict::new()), None, Arc::new([])).render(&looping.items).ok()
            }
            written => Some(written.clone()),
        };
        items.is_some_and(|items| items.as_list().is_some_and(|items| !items.is_empty()))
    }

    /// The hosts that a play's patterns match, within `--limit`.
    pub(super) fn select_hosts(&self, patterns: &[String]) -> Result<Vec<HostId>, Diagnostic> {
        let inventory = self.inventory();
        let selection = inventory.select_all(patterns)?;
        for pattern in &selection.unmatched {
            self.warn(Diagnostic::new(format!("Could not match supplied host pattern, ignoring: {pattern}")));
        }
        let mut hosts = selection.hosts;
        if let Some(limit) = &self.options.limit {
            let allowed: foldhash::HashSet<_> = inventory.limit(limit)?.hosts.into_iter().collect();
            hosts.retain(|host| allowed.contains(host));
        }
        Ok(hosts)
    }
}
