//! Every task that can be reached by name, and every name that anything defines.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use callsheet_engine::Engine;
use callsheet_playbook::{LoadFailure, Loading, Node, Play, Playbook, Role, Task, walk_tasks};
use callsheet_source::Span;
use callsheet_value::{Dict, Value};

use super::{Findings, Level};

#[derive(Default)]
pub(super) struct Survey {
    pub tasks: Vec<Arc<Task>>,
    pub variables: HashSet<String>,
    pub registered: HashSet<String>,
    /// Handlers' names and topics, with and without their role's.
    pub handlers: HashSet<String>,
    /// Whether some include is named by a template, and so may define anything.
    pub has_unseen_tasks: bool,
    pub has_python_modules: bool,
    followed: HashSet<Option<Span>>,
}

pub(super) fn is_literal(value: &Value) -> bool {
    value.as_text().is_none_or(|text| !text.has_braces())
}

impl Survey {
    pub fn of(engine: &Engine, playbook: &Playbook, findings: &mut Findings) -> Self {
        let mut survey = Self::default();
        survey.define(&engine.options.extra_vars);
        for play in &playbook.plays {
            // This also brings in the group_vars beside the play.
            let _ = engine.play_name(play);
            survey.add_play(engine, play, findings);
        }
        let inventory = engine.inventory();
        for host in inventory.hosts().iter().copied().chain(inventory.host("localhost")) {
            inventory.layers(host).unwrap_or_default().iter().for_each(|layer| survey.define(layer));
        }
        survey
    }

    fn define(&mut self, variables: &Dict) {
        self.variables.extend(variables.keys().map(Value::to_text));
    }

    /// Any of a directory's files may be the one that a template names.
    fn define_from(&mut self, engine: &Engine, path: &Path) {
        match path.read_dir() {
            Ok(entries) => entries
                .flatten()
                .filter(|entry| !entry.path().is_symlink())
                .for_each(|entry| self.define_from(engine, &entry.path())),
            Err(_) => engine
                .project
                .loader
                .load(path)
                .iter()
                .filter_map(Value::as_dict)
                .for_each(|variables| self.define(variables)),
        }
    }

    fn add_play(&mut self, engine: &Engine, play: &Play, findings: &mut Findings) {
        self.define(&play.head.vars);
        // A role may hold nothing but variables.
        play.roles.iter().for_each(|role| self.add_role(engine, role));
        self.variables.extend(play.prompts.iter().map(|prompt| prompt.name.clone()));
        for name in
            play.head.vars_files.iter().map(Value::to_text).chain(["vars", "group_vars", "host_vars"].map(String::from))
        {
            self.define_from(engine, &play.head.dir.join(name));
        }
        let handlers: Vec<_> = play.handlers.iter().flatten().cloned().map(Node::Task).collect();
        play.sections.iter().chain([&handlers]).for_each(|nodes| self.add_nodes(engine, play, nodes, findings));
    }

    fn add_nodes(&mut self, engine: &Engine, play: &Play, nodes: &[Node], findings: &mut Findings) {
        let mut tasks = Vec::new();
        walk_tasks(nodes, true, &mut |task| tasks.push(task.clone()));
        for task in tasks {
            self.add_names(engine, &task);
            if matches!(task.native(), Some("include_tasks" | "include_role")) && self.followed.insert(task.span) {
                self.follow(engine, play, &task, findings);
            }
            self.tasks.push(task);
        }
    }

    fn add_role(&mut self, engine: &Engine, role: &Role) {
        self.define(&role.params);
        if self.variables.insert(role.definition.key.to_string()) {
            [&role.defaults, &role.vars].into_iter().for_each(|variables| self.define(variables));
            ["vars", "defaults"].iter().for_each(|dir| self.define_from(engine, &role.definition.path.join(dir)));
        }
    }

    fn add_names(&mut self, engine: &Engine, task: &Task) {
        let context = &task.context;
        context.vars.iter().chain(&context.params).for_each(|variables| self.define(variables));
        context.role.iter().for_each(|role| self.add_role(engine, role));
        match task.native() {
            Some("set_fact" | "add_host") => self.define(&task.args),
            Some("include_vars") => {
                self.variables.extend(task.args.get("name").map(Value::to_text));
                for name in ["file", "dir", "_raw_params"].iter().filter_map(|key| task.args.get(key)) {
                    engine
                        .file_search(&task.search_path, "vars")
                        .find(name.to_text().trim())
                        .iter()
                        .for_each(|path| self.define_from(engine, path));
                }
            }
            _ => {}
        }
        self.has_python_modules |= task.native().is_none();
        self.registered.extend(task.register.iter().map(Value::to_text));
        self.variables.extend(
            task.looping
                .iter()
                .flat_map(|looping| looping.loop_var.iter().chain(&looping.index_var))
                .map(Value::to_text),
        );
        if context.handlers {
            self.handlers.extend(
                task.listen.iter().map(Value::to_text).chain([task.own_title(), task.titled(task.own_title())]),
            );
            self.handlers
                .extend(context.role.iter().map(|role| format!("{} : {}", role.definition.name, task.own_title())));
        }
    }

    fn follow(&mut self, engine: &Engine, play: &Play, task: &Task, findings: &mut Findings) {
        if !task.args.values().all(is_literal) {
            self.has_unseen_tasks = true;
            return;
        }
        let mut loading = Loading::new(&engine.project, engine, play.roles.clone());
        loading.unknown_modules = Some(Vec::new());
        let loaded = match task.native() {
            Some("include_role") => loading.include_role(task, &task.args, &Dict::new()).map(|role| vec![role]),
            _ => loading.include_tasks(task, &task.args, &Dict::new()).map(|(_, nodes)| nodes),
        };
        // An include that is guarded may use what only some sites have.
        let level = if task.context.when.is_empty() { Level::Error } else { Level::Warning };
        findings.extend(loading.unknown_modules.take().into_iter().flatten().map(|unknown| (level, unknown)));
        match loaded {
            Ok(mut nodes) => {
                loading.roles.iter().for_each(|role| self.add_role(engine, role));
                nodes.extend(loading.handlers.into_iter().flatten().map(Node::Task));
                self.add_nodes(engine, play, &nodes, findings);
            }
            Err(error) => {
                self.has_unseen_tasks = true;
                // An include that is guarded may name what only some sites have.
                let is_certain = task.context.when.is_empty() && error.fault != LoadFailure::Missing;
                findings.push((if is_certain { Level::Error } else { Level::Warning }, error.diagnostic));
            }
        }
    }
}
