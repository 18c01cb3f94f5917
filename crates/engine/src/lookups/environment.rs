//! Lookups of the environment, settings, variables, inventory and commands.

use std::process::{Command, Stdio};

use callsheet_regex::Regex;
use callsheet_source::Diagnostic;
use callsheet_templar::Error;
use callsheet_value::{Dict, Value};

use super::Query;
use crate::blocking;

pub(super) fn env(query: Query<'_>) -> Result<Vec<Value>, Error> {
    let value = |term: &str| {
        let name = term.split_whitespace().next().unwrap_or_default();
        match (std::env::vars_os().find(|(known, _)| known == name), query.options.0.get("default")) {
            (Some((_, value)), _) => Ok(callsheet_bytes::from_os(value).into()),
            (None, Some(Value::Undefined(_))) => {
                Err(Error::undefined(format!("The \"env\" lookup, found an undefined variable: {name}")))
            }
            (None, default) => Ok(default.cloned().unwrap_or_else(|| "".into())),
        }
    };
    query.names()?.into_iter().map(value).collect()
}

/// Whether our table has the settings that a `config` lookup asks for. Only Python knows those of other plugins.
pub(super) fn has_settings(options: &Dict) -> bool {
    let (Some(kind), Some(name)) = (options.get("plugin_type"), options.get("plugin_name")) else { return true };
    matches!(
        (kind.to_text().as_str(), name.to_text().trim_start_matches("ansible.builtin.")),
        ("connection", "ssh") | ("shell", "sh") | ("become", "sudo" | "su")
    )
}

pub(super) fn config(query: Query<'_>) -> Result<Vec<Value>, Error> {
    let (config, options) = (&query.engine.config, &query.options);
    let prefix = match (options.get("plugin_type"), options.text("plugin_name")) {
        (None, None) => String::new(),
        (Some(_), Some(plugin)) => format!("{}.", plugin.trim_start_matches("ansible.builtin.")),
        _ => {
            return Err(Error::lookup(
                "Both plugin_type and plugin_name are required, cannot use one without the other",
            ));
        }
    };
    let mut values = Vec::new();
    let on_missing = options.text("on_missing").map_or("error".into(), |choice| choice.to_lowercase());
    if !matches!(on_missing.as_str(), "error" | "warn" | "skip") {
        return Err(Error::lookup(format!("on_missing is '{on_missing}', but valid values are: error, warn, skip")));
    }
    for option in query.names()? {
        let name = format!("{prefix}{option}");
        let configured =
            || callsheet_config::Key::named(&name).map(|key| (config.value(key), config.origin(key).to_string()));
        let found = plugin_variable(&query, &name)?.or_else(configured);
        let missing = match prefix.is_empty() && option.contains(char::is_lowercase) {
            true => format!("Unable to find setting {name}. Invalid setting name: they are written in capitals"),
            false => format!("Unable to find setting {name}"),
        };
        match (found, on_missing.as_str()) {
            (Some((value, origin)), _) if options.flag("show_origin", false)? => {
                values.push(Value::tuple([value, origin.into()]))
            }
            (Some((value, _)), _) => values.push(value),
            (None, "skip") => {}
            (None, "warn") => query.engine.warn(Diagnostic::new(missing)),
            (None, _) => return Err(Error::lookup(missing)),
        }
    }
    Ok(values)
}

/// The variable that sets a plugin's option, such as `ssh.port`, with its origin.
fn plugin_variable(query: &Query<'_>, setting: &str) -> Result<Option<(Value, String)>, Error> {
    let Some((plugin, option)) = setting.split_once('.') else { return Ok(None) };
    let names = match (plugin, option) {
        ("ssh", "remote_user") => ["ssh_user".into(), "user".into()],
        ("ssh", "reconnection_retries") => ["ssh_retries".into(), "ssh_retries".into()],
        ("ssh" | "sh", _) => [format!("{plugin}_{option}"), option.to_owned()],
        ("sudo" | "su", _) => [option.replacen("become", plugin, 1), option.to_owned()],
        _ => return Ok(None),
    };
    // Those that nobody defined are no variable's names, though they can be read.
    let defined = query.scope.variable_names();
    for name in names.map(|name| format!("ansible_{name}")) {
        if defined.iter().any(|known| known.as_str() == name)
            && let Some(value) = query.scope.variable(&name)?
        {
            return Ok(Some((value, format!("var: {name}"))));
        }
    }
    Ok(None)
}

pub(super) fn vars(query: Query<'_>) -> Result<Vec<Value>, Error> {
    let value = |name: &str| {
        let found = query.scope.variable(name).and_then(|value| {
            value.ok_or_else(|| Error::undefined(format!("No variable found with this name: {name}")))
        });
        match (found, query.options.get("default")) {
            (Err(error), Some(default)) if error.is_undefined() => Ok(default.clone()),
            (found, _) => found,
        }
    };
    query.names()?.into_iter().map(value).collect()
}

pub(super) fn varnames(query: Query<'_>) -> Result<Vec<Value>, Error> {
    let (names, mut found) = (query.scope.variable_names(), Vec::new());
    for term in query.names()? {
        let pattern = Regex::new(term)
            .map_err(|error| Error::lookup(format!("Unable to use \"{term}\" as a search parameter: {error}")))?;
        found.extend(names.iter().filter(|name| pattern.is_found(name).unwrap_or(false)).map(Value::from));
    }
    Ok(found)
}

pub(super) fn inventory_hostnames(query: Query<'_>) -> Result<Vec<Value>, Error> {
    let inventory = query.engine.inventory();
    let patterns: Vec<_> = query.terms.iter().flat_map(Value::one_or_many).map(Value::to_text).collect();
    Ok(inventory
        .select_all(&patterns)
        .map(|found| found.hosts)
        .unwrap_or_default()
        .iter()
        .map(|host| inventory.name(*host).into())
        .collect())
}

fn output(query: &Query<'_>, lookup: &str, command: &str) -> Result<String, Error> {
    let mut shell = Command::new("/bin/sh");
    shell.arg("-c").arg(callsheet_bytes::to_os(command)).stdin(Stdio::null()).stderr(Stdio::inherit());
    if let Some(dir) = query.scope.variable("playbook_dir")? {
        shell.current_dir(callsheet_bytes::to_path(&dir.to_text()));
    }
    let output =
        blocking(|| shell.output()).map_err(|error| Error::lookup(format!("could not run /bin/sh: {error}")))?;
    if !output.status.success() {
        return Err(Error::lookup(format!(
            "lookup_plugin.{lookup}({command}) returned {}",
            output.status.code().unwrap_or(-1)
        )));
    }
    Ok(callsheet_bytes::decode(&output.stdout).into_owned())
}

pub(super) fn pipe(query: Query<'_>) -> Result<Vec<Value>, Error> {
    query.texts().map(|command| Ok(output(&query, "pipe", &command)?.trim_end().into())).collect()
}

pub(super) fn lines(query: Query<'_>) -> Result<Vec<Value>, Error> {
    let outputs = query.texts().map(|command| output(&query, "lines", &command)).collect::<Result<Vec<_>, _>>()?;
    Ok(outputs
        .iter()
        .flat_map(|text| text.lines())
        .flat_map(|line| line.strip_suffix('\r').unwrap_or(line).split('\r'))
        .map(Value::from)
        .collect())
}
