//! The lookups that tasks call, and the scripts and variable files that they name.

use callsheet_engine::{Engine, lookup_names, templates_in};
use callsheet_playbook::Task;
use callsheet_source::Diagnostic;
use callsheet_value::Value;

use super::survey::is_literal;
use super::{Findings, Level};

pub(super) fn check(engine: &Engine, task: &Task, findings: &mut Findings) {
    let mut texts = Vec::new();
    let looped = task.looping.iter().map(|looping| &looping.items);
    task.args.values().chain(task.own_vars.values()).chain(looped).for_each(|value| templates_in(value, &mut texts));
    for text in &texts {
        let found = lookups_in(text).filter_map(|name| lookup(engine, task, name));
        findings.extend(found.map(|(level, found)| (level, found.at(text.span()).at(task.span))));
    }
    findings.extend(missing_file(engine, task).map(|found| (Level::Warning, found.at(task.span))));
}

/// The names in calls such as `lookup('name', ...)`.
fn lookups_in(text: &str) -> impl Iterator<Item = &str> {
    text.match_indices('(').filter_map(|(at, _)| {
        let function = text[..at].rsplit(|c: char| !c.is_alphanumeric() && !"_.'\"".contains(c)).next()?;
        let quoted = text[at + 1..]
            .trim_start()
            .strip_prefix(['\'', '"'])
            .filter(|_| matches!(function, "lookup" | "query" | "q"))?;
        let (name, rest) = quoted.split_once(['\'', '"'])?;
        rest.trim_start().starts_with([',', ')']).then_some(name)
    })
}

/// The call may stand in a branch that is never taken, so it is no error.
fn lookup(engine: &Engine, task: &Task, name: &str) -> Option<(Level, Diagnostic)> {
    let short = callsheet_source::short_name(name);
    if lookup_names().any(|known| known == short) {
        return None;
    }
    let found = |what| Diagnostic::new(format!("the lookup `{name}` {what}")).highlighting(name);
    Some(match engine.project.catalog.plugin("lookup", name, &task.context.collections) {
        Ok(Some(_)) => (Level::Python, found("is not native")),
        _ => (Level::Warning, found("does not exist").suggest(name, lookup_names())),
    })
}

fn missing_file(engine: &Engine, task: &Task) -> Option<Diagnostic> {
    let (kind, key) = match task.native()? {
        "include_vars" => ("vars", "file"),
        "script" => ("files", "cmd"),
        _ => return None,
    };
    let given =
        task.args.get(key).or(task.args.get("_raw_params")).filter(|it| is_literal(it)).and_then(Value::as_str)?;
    let name = if key == "cmd" { shlex::split(given)?.into_iter().next()? } else { given.trim().to_owned() };
    // An earlier task may make a file that is named by its whole path.
    let is_missing = !name.starts_with(['/', '~']) && engine.file_search(&task.search_path, kind).find(&name).is_none();
    is_missing.then(|| Diagnostic::new(format!("there is no `{name}` in {kind}/ or beside it")))
}
