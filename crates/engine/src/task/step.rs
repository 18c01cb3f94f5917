//! A task about to run, with what is the same for all its hosts.

use std::sync::Arc;

use callsheet_events::TaskInfo;
use callsheet_inventory::HostId;
use callsheet_playbook::{Context, Keyword, Task};
use callsheet_search::Resolved;
use callsheet_source::Diagnostic;
use callsheet_templar::{Error, Scope};
use callsheet_value::{Dict, Str, Value};

use crate::vars::{Layers, PlayVars};
use crate::{Engine, Position};

#[derive(Clone)]
pub(crate) struct Step {
    pub engine: Arc<Engine>,
    pub task: Arc<Task>,
    pub layers: Arc<Layers>,
    pub info: Arc<TaskInfo>,
    /// What may be notified, where anything else ends the run. Ansible then shows no result.
    pub handlers: Option<Arc<foldhash::HashSet<String>>>,
    /// Whether so many hosts may run it at once that they must take slots.
    pub needs_slots: bool,
    /// Whether the debugger may want the result, whatever its status.
    pub keeps_result: bool,
    /// What was assigned at the debugger's prompt. It beats every variable.
    pub assigned: Dict,
    /// Whether it may read `_task`.
    pub(super) reads_own_result: bool,
    pub(super) written_name: Str,
    pub position: Position,
    /// For the recorder: whether it is a handler that includes nothing.
    pub is_whole_handler: bool,
    /// For the recorder: by notification, the titles of the handlers that it means.
    pub handler_titles: Option<Arc<foldhash::HashMap<String, Vec<String>>>>,
}

impl Step {
    /// Its name is rendered as `first` sees it. Gives that host's scope too.
    pub fn new(
        engine: &Arc<Engine>,
        play: Arc<PlayVars>,
        task: &Arc<Task>,
        tags: Vec<String>,
        first: HostId,
    ) -> Result<(Self, Scope), Diagnostic> {
        let context = &task.context;
        let layers = Layers::of_task(engine, play, task);
        let scope = layers.scope(engine, Arc::new(layers.variables(engine, Some(layers.store.host(first)))?));
        let name = task
            .name
            .as_ref()
            .and_then(|name| scope.render(&name.into()).ok())
            .filter(|name| name.to_text() != "" && !name.is_none());
        let hidden =
            flag(&scope, context, Keyword::NoLog).map_or(true, |hidden| hidden.unwrap_or(engine.defaults.no_log));
        let info = TaskInfo {
            id: task.id,
            name: task.titled(name.map_or_else(|| task.own_title(), |name| name.to_text())),
            written_name: task.written_title(),
            action: task.action.to_string(),
            resolved_action: resolved(engine, task, &scope)
                .map_or_else(|_| task.action.to_string(), |resolved| resolved.name.clone()),
            span: task.span,
            role: context.role.as_ref().map(|role| role.definition.full_name.clone()),
            handler: context.handlers,
            check: flag(&scope, context, Keyword::CheckMode).ok().flatten().unwrap_or(engine.options.check),
            args: if hidden { Dict::new() } else { task.args.clone() },
            tags,
            loop_lookup: task.looping.as_ref().and_then(|looping| looping.lookup.clone()),
        };
        let (engine, task, info) = (engine.clone(), task.clone(), Arc::new(info));
        let reads_own_result = super::register::reads_own_result(&task, &engine.rules);
        let (written_name, position) = (info.written_name.as_str().into(), Position::default());
        Ok((
            Self {
                engine,
                task,
                layers,
                info,
                handlers: None,
                needs_slots: false,
                keeps_result: false,
                assigned: Dict::new(),
                reads_own_result,
                written_name,
                position,
                is_whole_handler: false,
                handler_titles: None,
            },
            scope,
        ))
    }
}

pub(super) fn resolved(engine: &Engine, task: &Task, scope: &Scope) -> Result<Arc<Resolved>, Error> {
    match &task.resolved {
        Some(resolved) => Ok(resolved.clone()),
        None => Ok(engine
            .project
            .catalog
            .action(&scope.render(&(&task.action).into())?.to_text(), &task.context.collections)?),
    }
}

/// The nearest level's value for a keyword, rendered.
pub(crate) fn keyword(scope: &Scope, context: &Context, keyword: Keyword) -> Result<Option<Value>, Error> {
    for written in context.values(keyword) {
        let value = scope.render(written).map_err(|error| {
            error.explain(|cause| cause.note(format!("needed by the `{}` keyword", keyword.name())))
        })?;
        match value {
            Value::Omit => {}
            Value::None => return Ok(None),
            value => return Ok(Some(value)),
        }
    }
    Ok(None)
}

pub(crate) fn invalid(field: &str, value: &Value, kind: &str) -> Error {
    Error::new(format!(
        "the field '{field}' has an invalid value ({}), which is not a valid {}",
        value.repr(),
        kind.rsplit(' ').next().unwrap_or(kind)
    ))
    .at(value.span())
}

pub(crate) fn flag(scope: &Scope, context: &Context, name: Keyword) -> Result<Option<bool>, Error> {
    let value = keyword(scope, context, name)?;
    value.map(|value| value.as_bool_like().ok_or_else(|| invalid(name.name(), &value, "a boolean"))).transpose()
}

/// `run_once` or `any_errors_fatal`, as Ansible schedules by them: any text counts as true, "false" too.
pub(crate) fn counts_as_true(
    engine: &Engine,
    scope: &Scope,
    context: &Context,
    name: Keyword,
) -> Result<Option<bool>, Error> {
    let meant = flag(scope, context, name)?;
    let Some(written) = context.values(name).next().filter(|_| meant != Some(true)) else { return Ok(meant) };
    let as_written = name == Keyword::AnyErrorsFatal && engine.rules.fatal_is_not_rendered;
    let taken = if as_written { written.clone() } else { scope.render(written)? };
    if !taken.is_truthy() || matches!(taken, Value::Omit) {
        return Ok(meant);
    }
    let hint = match as_written {
        true => "write true or false: before 2.21, Ansible does not render a template here",
        false => "write true or false without quotes, or end the template with `| bool`",
    };
    let warning = format!("`{}` is not a boolean, so it counts as true, as in Ansible", name.name());
    engine.warn(Diagnostic::new(warning).at(written.span()).hint(hint));
    Ok(Some(true))
}

/// A keyword that takes a number, or text that spells one.
pub(crate) fn number(scope: &Scope, field: &str, written: Option<&Value>) -> Result<Option<f64>, Error> {
    match written.map(|written| scope.render(written)).transpose()? {
        None | Some(Value::None | Value::Omit) => Ok(None),
        Some(value) => {
            let spelled = || value.as_str()?.trim().trim_end_matches('%').parse().ok();
            value.as_float().or_else(spelled).map(Some).ok_or_else(|| invalid(field, &value, "a number"))
        }
    }
}
