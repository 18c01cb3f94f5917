//! Task lists: tasks, blocks, and the files that imports and includes name.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use callsheet_source::{Diagnostic, Result};
use callsheet_value::{Dict, Value};

use crate::arguments::{self, Written, has_braces, short_name};
use crate::context::{given, listed, vars_of};
use crate::include_paths::{self, Inclusion};
use crate::keywords::{self, Level};
use crate::load::Loaded;
use crate::{Block, Context, Keyword, LoadError, Loading, Loop, Node, Task};

impl Loading<'_> {
    /// A play's list of tasks under `key`.
    pub(crate) fn section(&mut self, play: &Dict, key: &str, context: &Arc<Context>) -> Loaded<Vec<Node>> {
        self.blocks(Self::entries(play, key)?, context)
    }

    /// The tasks of a file or a play. As in Ansible, each run of tasks that is in no block gets one, which decides
    /// where a host goes on after `clear_host_errors`.
    pub(crate) fn blocks(&mut self, entries: &[Value], context: &Arc<Context>) -> Loaded<Vec<Node>> {
        let is_bare = |entry: &Value| !entry.as_dict().is_some_and(is_block);
        let mut blocks = Vec::new();
        for run in entries.chunk_by(|first, second| is_bare(first) && is_bare(second)) {
            let nodes = self.nodes(run, context)?;
            match is_bare(&run[0]) {
                true => blocks.push(Node::plain_block(nodes)),
                false => blocks.extend(nodes),
            }
        }
        Ok(blocks)
    }

    fn entries<'e>(entry: &'e Dict, key: &str) -> Loaded<&'e [Value]> {
        match entry.entry(key) {
            None | Some((_, Value::None)) => Ok(&[]),
            Some((_, Value::List(entries))) => Ok(entries),
            Some((key, other)) => {
                let message = format!(
                    "A malformed block was encountered while loading {key}: {other} should be a list or None, not a {}",
                    other.type_name()
                );
                Err(Diagnostic::new(message).at(key.span()).hint("start each task with `- `").into())
            }
        }
    }

    fn nodes(&mut self, entries: &[Value], context: &Arc<Context>) -> Loaded<Vec<Node>> {
        let mut nodes = Vec::with_capacity(entries.len());
        for entry in entries {
            let Some(fields) = entry.as_dict() else {
                let message = format!("a task must be a dictionary, not a {}", entry.type_name());
                return Err(Diagnostic::new(message).at(entry.span()).hint("is a `:` missing?").into());
            };
            self.add_node(fields, context, &mut nodes).map_err(|error| error.at(entry.span()))?;
        }
        Ok(nodes)
    }

    fn add_node(&mut self, entry: &Dict, context: &Arc<Context>, nodes: &mut Vec<Node>) -> Loaded<()> {
        if is_block(entry) {
            nodes.push(self.block(entry, context)?);
            return Ok(());
        }
        let written = arguments::read(entry, task_level(context), self.project.loader.dialect())?;
        let action = short_name(&written.action);
        if context.handlers && matches!(action, "import_role" | "include_role") {
            return Err(Diagnostic::new(format!("Using '{action}' as a handler is not supported.")).into());
        }
        if matches!(action, "import_tasks" | "import_role") && looping(entry)?.is_some() {
            let instead = action.replace("import", "include");
            let message = format!("You cannot use loops on '{action}' statements. You should use '{instead}' instead.");
            return Err(Diagnostic::new(message).into());
        }
        if matches!(action, "import_tasks" | "include_tasks" | "import_role" | "include_role") {
            check_include_options(action, &written.args)?;
        }
        match action {
            "import_tasks" => {
                let inner = context.with_vars_under(entry)?;
                let name = self.render(included_name(&written.action, &written.args)?, &inner)?.to_text();
                let path = include_paths::find(&name, &inner, Inclusion::Import);
                nodes.extend(self.task_file(&name, &path, inner)?);
            }
            "import_role" => nodes.push(self.import_role(entry, &written.args, context)?),
            // Ansible dropped the bare `include` in 2.16.
            "include" => {
                return Err(Diagnostic::new("`include` has been removed")
                    .hint("use include_tasks or import_tasks")
                    .into());
            }
            _ => nodes.push(Node::Task(Arc::new(self.task(entry, written, context)?))),
        }
        Ok(())
    }

    fn block(&mut self, entry: &Dict, context: &Arc<Context>) -> Loaded<Node> {
        keywords::BLOCK.check(entry)?;
        let is_block = |entry: &Value| entry.as_dict().is_some_and(|entry| entry.contains("block"));
        if let Some(inner) = listed(entry.get("block")).into_iter().find(|inner| context.handlers && is_block(inner)) {
            return Err(Diagnostic::new("Using a block as a handler is not supported.").at(inner.span()).into());
        }
        let context = Arc::new(context.with_vars_under(entry)?);
        let block = Block {
            tasks: self.nodes(Self::entries(entry, "block")?, &context)?,
            rescue: self.nodes(Self::entries(entry, "rescue")?, &context)?,
            always: self.nodes(Self::entries(entry, "always")?, &context)?,
        };
        if given(entry, "block").is_none() && !(block.rescue.is_empty() && block.always.is_empty()) {
            return Err(Diagnostic::new("'rescue' and 'always' keywords cannot be used without 'block'").into());
        }
        Ok(Node::Block(Arc::new(block)))
    }

    /// A task that stands in no file, such as the one that gathers facts.
    pub(crate) fn made_task(&mut self, entry: &Dict, context: &Arc<Context>) -> Loaded<Arc<Task>> {
        Ok(Arc::new(self.task(
            entry,
            arguments::read(entry, keywords::TASK, self.project.loader.dialect())?,
            context,
        )?))
    }

    fn task(&mut self, entry: &Dict, written: Written, outer: &Arc<Context>) -> Loaded<Task> {
        let includes = matches!(short_name(&written.action), "include_tasks" | "include_role");
        let entry = &if includes { self.include_keywords(entry, &written, outer)? } else { entry.clone() };
        let own_vars = vars_of(entry)?;
        let mut context = outer.with_vars_under(entry)?;
        if includes && !own_vars.is_empty() {
            context.params.push(own_vars.clone());
        }
        if written.local {
            context.set(Keyword::DelegateTo, "localhost".into());
        }
        let resolved = (!has_braces(&written.action))
            .then(|| self.project.catalog.action(&written.action, &context.collections))
            .transpose()
            .map_err(|error| {
                let is_removed = self.project.catalog.plugin("modules", &written.action, &context.collections).is_err();
                let diagnostic = error.at(written.action.span()).highlighting(written.action.as_str());
                if is_removed { LoadError::missing(diagnostic) } else { diagnostic.into() }
            });
        let resolved = match (resolved, &mut self.unknown_modules) {
            (Err(error), Some(unknown)) => {
                unknown.push(error.diagnostic);
                None
            }
            (resolved, _) => resolved?,
        };
        let span = entry.keys().find_map(Value::span).or(outer.play.span);
        let field = |key| given(entry, key).cloned();
        static IDS: AtomicU64 = AtomicU64::new(1);
        Ok(Task {
            id: IDS.fetch_add(1, Ordering::Relaxed),
            name: field("name")
                .map(|name| name.as_text().cloned().unwrap_or_else(|| name.to_text().into()))
                .filter(|name| !name.is_empty()),
            span,
            action: written.action,
            resolved,
            args: written.args,
            arg_templates: written.arg_templates,
            search_path: search_path(&context, span.map(|span| span.path())),
            context: Arc::new(context),
            outer: outer.clone(),
            own_vars,
            looping: looping(entry)?,
            register: field("register"),
            changed_when: listed(entry.get("changed_when")),
            failed_when: listed(entry.get("failed_when")),
            until: listed(entry.get("until")),
            retries: field("retries"),
            delay: field("delay"),
            async_limit: field("async"),
            poll: field("poll"),
            listen: listed(entry.get("listen")),
        })
    }

    /// The entry of a dynamic include, less the keywords that one does not take.
    fn include_keywords(&mut self, entry: &Dict, written: &Written, context: &Context) -> Loaded<Dict> {
        let level = if context.handlers { keywords::HANDLER_INCLUDE } else { keywords::INCLUDE };
        let mut kept = Dict::new();
        for (key, value) in entry.iter() {
            if *key == written.key || key.as_str().is_some_and(|name| level.takes(name) || name.starts_with("with_")) {
                kept.insert(key, value);
                continue;
            }
            let refusal = level.refusal(key).hint("to hand it to the included tasks, put it under `apply`");
            if self.project.settings.strict_includes {
                return Err(refusal.into());
            }
            self.warnings.push(refusal);
        }
        Ok(kept)
    }

    /// `name` is how the include or import wrote it.
    fn task_file(&mut self, name: &str, path: &Path, mut context: Context) -> Loaded<Vec<Node>> {
        if !path.is_file() {
            let message = format!("Could not find or access '{}' on the Ansible Controller.", path.display());
            return Err(LoadError::missing(Diagnostic::new(message)));
        }
        self.descend(&mut context)?;
        context.include_dirs.push(Path::new(name).parent().map(Path::to_owned).unwrap_or_default());
        self.blocks(&self.list_file(path, "tasks")?, &Arc::new(context))
    }

    /// The file that an `include_tasks` names and its tasks, given its rendered arguments, for one item of its loop.
    pub fn include_tasks(&mut self, task: &Task, args: &Dict, loop_vars: &Dict) -> Loaded<(PathBuf, Vec<Node>)> {
        let no_name = |error: Diagnostic| LoadError::missing(error.at(task.span));
        let name = included_name(&task.action, args).map_err(no_name)?.to_text();
        let path = include_paths::find(&name, &task.context, Inclusion::Include);
        let nodes = self.task_file(&name, &path, included_context(task, loop_vars)?);
        Ok((path, nodes.map_err(|error| error.at(task.span))?))
    }
}

/// What the tasks behind a dynamic include inherit: its variables and `apply`, and not its other keywords.
pub(crate) fn included_context(task: &Task, loop_vars: &Dict) -> Result<Context> {
    let mut context = Context::clone(&task.outer);
    context.params.extend([task.own_vars.clone(), loop_vars.clone()].into_iter().filter(|vars| !vars.is_empty()));
    match task.args.get("apply") {
        Some(Value::Dict(applied)) => {
            keywords::BLOCK.check(applied)?;
            context.with_vars_under(applied)
        }
        _ => Ok(context),
    }
}

fn is_block(entry: &Dict) -> bool {
    ["block", "rescue", "always"].iter().any(|key| entry.contains(key))
}

fn task_level(context: &Context) -> Level {
    if context.handlers { keywords::HANDLER } else { keywords::TASK }
}

fn included_name<'a>(action: &str, args: &'a Dict) -> Result<&'a Value> {
    given(args, "file")
        .or(given(args, "_raw_params"))
        .ok_or_else(|| Diagnostic::new(format!("No file specified for {action}")))
}

fn check_include_options(action: &str, args: &Dict) -> Result<()> {
    let of_roles =
        "name role tasks_from vars_from defaults_from handlers_from allow_duplicates public rolespec_validate";
    let known = if action.ends_with("role") { of_roles } else { "file _raw_params" };
    let takes = |name: &str| {
        known.split(' ').any(|known| known == name)
            || name == "apply" && action.starts_with("include")
            || name == "rescuable" && action == "include_role"
    };
    if let Some(key) = args.keys().find(|key| !key.as_str().is_some_and(takes)) {
        let error = Diagnostic::new(format!("Invalid options for {action}: {key}")).at(key.span());
        return Err(error.hint("variables go under `vars`").suggest(&key.to_text(), known.split(' ')));
    }
    if let Some((key, value)) = args
        .iter()
        .find(|(key, value)| key.to_text().ends_with("_from") && matches!(value, Value::List(_) | Value::Dict(_)))
    {
        return Err(
            Diagnostic::new(format!("Expected a string for {key} but got a {}", value.type_name())).at(key.span())
        );
    }
    if given(args, "apply").is_some_and(|applied| applied.as_dict().is_none()) {
        return Err(Diagnostic::new("Expected a dict for apply"));
    }
    if action.ends_with("role") && given(args, "name").or(given(args, "role")).is_none() {
        return Err(Diagnostic::new(format!("'name' is a required field for {action}.")));
    }
    Ok(())
}

fn looping(entry: &Dict) -> Result<Option<Loop>> {
    let is_loop = |name: &str| name.starts_with("with_") || name == "loop" && given(entry, name).is_some();
    let mut loops = entry.iter().filter(|(key, _)| key.as_str().is_some_and(is_loop));
    let control = match entry.entry("loop_control") {
        None | Some((_, Value::None)) => Dict::new(),
        Some((_, Value::Dict(control))) => control.clone(),
        Some((key, _)) => {
            return Err(Diagnostic::new("the `loop_control` value must be specified as a dictionary").at(key.span()));
        }
    };
    keywords::LOOP_CONTROL.check(&control)?;
    let Some((key, items)) = loops.next() else { return Ok(None) };
    if let Some((second, _)) = loops.next() {
        return Err(Diagnostic::new(format!("duplicate loop in task: {second}")).at(second.span()));
    }
    if items.is_none() {
        return Err(Diagnostic::new(format!("you must specify a value when using {key}")).at(key.span()));
    }
    let field = |key| given(&control, key).cloned();
    Ok(Some(Loop {
        items: items.clone(),
        lookup: key.to_text().strip_prefix("with_").map(str::to_owned),
        loop_var: field("loop_var"),
        index_var: field("index_var"),
        label: field("label"),
        pause: field("pause"),
        extended: field("extended"),
        extended_allitems: field("extended_allitems"),
        break_when: listed(control.get("break_when")),
    }))
}

fn search_path(context: &Context, file: Option<PathBuf>) -> Arc<[PathBuf]> {
    let roles = context.role.iter().flat_map(|role| role.lineage()).map(|role| role.path.clone());
    let own = file.filter(|file| file.is_absolute()).and_then(|file| Some(file.parent()?.to_owned()));
    let mut dirs = Vec::new();
    for dir in roles.chain(own).chain([context.play.dir.clone()]) {
        if !dirs.contains(&dir) {
            dirs.push(dir);
        }
    }
    dirs.into()
}
