//! Finding a task's action and arguments among the ways to write them.

use callsheet_source::{Diagnostic, Result};
use callsheet_value::{Dialect, Dict, Str, Value};

use crate::context::given;
use crate::keywords::Level;
use crate::splitter::{parse_pairs, split_words};

const COMMANDS: [&str; 6] = ["command", "shell", "script", "raw", "win_command", "win_shell"];
/// Other actions that take words that are not `key=value`.
const FREE_FORM: [&str; 10] = [
    "add_host",
    "group_by",
    "import_role",
    "import_tasks",
    "include",
    "include_role",
    "include_tasks",
    "include_vars",
    "meta",
    "set_fact",
];

pub(crate) struct Written {
    pub action: Str,
    /// The entry's key that named the action.
    pub key: Value,
    pub args: Dict,
    pub arg_templates: Vec<Value>,
    pub local: bool,
}

pub(crate) fn short_name(action: &str) -> &str {
    let prefixes = ["ansible.builtin.", "ansible.legacy.", "ansible.windows."];
    prefixes.iter().find_map(|prefix| action.strip_prefix(prefix)).unwrap_or(action)
}

pub(crate) fn has_braces(text: &str) -> bool {
    text.contains("{{") || text.contains("{%")
}

pub(crate) fn read(entry: &Dict, level: Level, dialect: Dialect) -> Result<Written> {
    let is_action =
        |name: &str| matches!(name, "action" | "local_action") || !(level.takes(name) || name.starts_with("with_"));
    let mut actions = entry.iter().filter(|(key, _)| key.as_str().is_none_or(is_action));
    let Some((key, value)) = actions.next() else {
        return Err(
            Diagnostic::new("no module/action detected in task.").hint("check the indentation of the module's line")
        );
    };
    if let Some((second, _)) = actions.next() {
        let conflict = Diagnostic::new(format!("conflicting action statements: {key}, {second}")).at(second.span());
        let conflict = conflict.hint("a task runs one module, and the module's options are indented under it");
        return Err(conflict.suggest(&key.to_text(), level.names()).suggest(&second.to_text(), level.names()));
    }
    let name = key.as_text().cloned().unwrap_or_else(|| key.to_text().into());
    let (action, mut args, mut arg_templates) = match name.as_str() {
        "action" | "local_action" => named_inside(value, dialect),
        _ => arguments(&name, value, dialect).map(|(args, template)| (name.clone(), args, template)),
    }
    .map_err(|error| error.at(key.span()))?;
    match given(entry, "args") {
        None => {}
        Some(Value::Dict(more)) => args = more.merged(&args, false),
        Some(template @ Value::Str(text)) if has_braces(text) => arg_templates.insert(0, template.clone()),
        Some(other) => {
            return Err(Diagnostic::new("`args` must be a dictionary, or a template that gives one").at(other.span()));
        }
    }
    if let Some(internal) = args.keys().find(|name| name.as_str().is_some_and(|name| name.starts_with("_ansible_"))) {
        return Err(Diagnostic::new(format!(
            "invalid parameter specified for action '{action}': '{internal}' is reserved for internal use only."
        ))
        .at(internal.span()));
    }
    Ok(Written { action, key: key.clone(), args, arg_templates, local: name.as_str() == "local_action" })
}

/// `action: copy src=a` and `action: {module: copy, src: a}`.
fn named_inside(value: &Value, dialect: Dialect) -> Result<(Str, Dict, Vec<Value>)> {
    let mut options = value.as_dict().cloned().unwrap_or_default();
    let line = options.remove("module").unwrap_or_else(|| value.clone());
    let missing = || Diagnostic::new("no module/action detected in task.").hint("start it with the module's name");
    let line = line.as_text().ok_or_else(missing)?;
    let action = line.derive(*split_words(line)?.first().ok_or_else(missing)?);
    let rest = line.trim_start().strip_prefix(action.as_str()).unwrap_or_default().trim_start_matches(' ');
    let (args, mut templates) = arguments(&action, &line.derive(rest).into(), dialect)?;
    match options.remove("args") {
        Some(Value::Dict(nested)) => options = options.merged(&nested, false),
        Some(Value::Str(text)) => {
            let (nested, template) = arguments(&action, &text.into(), dialect)?;
            options = options.merged(&nested, false);
            templates.extend(template);
        }
        _ => {}
    }
    Ok((action, options.merged(&args, false), templates))
}

fn arguments(action: &str, value: &Value, dialect: Dialect) -> Result<(Dict, Vec<Value>)> {
    let action = short_name(action);
    let text = match value {
        Value::None => return Ok(Default::default()),
        Value::Dict(args) => return Ok((args.clone(), Vec::new())),
        Value::Str(text) => text,
        Value::Vaulted(_) if COMMANDS.contains(&action) => {
            return Ok((Dict::from_iter([("_raw_params", value)]), Vec::new()));
        }
        other => {
            return Err(Diagnostic::new(format!("unexpected parameter type in action: {}", other.type_name()))
                .hint("give a dictionary of options, or quote the text"));
        }
    };
    let mut args = parse_pairs(text, COMMANDS.contains(&action))?;
    let whole_template = |raw: &Value| raw.as_str().is_some_and(has_braces);
    let takes_dictionary = action == "add_host" && args.get("_raw_params").is_some_and(whole_template);
    if !takes_dictionary && (COMMANDS.contains(&action) || FREE_FORM.contains(&action) || has_braces(action)) {
        return Ok((args, Vec::new()));
    }
    match args.remove("_raw_params") {
        None => Ok((args, Vec::new())),
        // In modern, stray words fail the task only if it runs.
        Some(Value::Str(raw)) if has_braces(&raw) || dialect == Dialect::Modern => {
            Ok((args, vec![raw.derive(raw.trim()).into()]))
        }
        Some(raw) => Err(Diagnostic::new(format!("this task '{action}' has extra params: '{}'", raw.to_text().trim()))
            .hint("write each option as key=value, and quote values that hold spaces")),
    }
}
