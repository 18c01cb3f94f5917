//! What the controller does for a task: all of it, or the half that precedes a module.

mod argument_spec;
mod fetch;
mod gathering;
mod grouping;
mod include_vars;
mod messages;
mod reconnect;
mod template;
mod transfer;
mod variables;

use callsheet_connection::Login;
use callsheet_search::Found;
use callsheet_source::Diagnostic;
use callsheet_templar::Error;
use callsheet_value::{Dict, Str, Trust, Value, dict};

pub(crate) use self::template::{template_options, template_variables};
use crate::task::{Call, Effect, Plan, Reply, add_lines};

type Action = fn(&Call<'_>, Args) -> Result<Plan, Error>;

/// Name, the options that it takes (or any), and what it does. Any other native name is a plain module.
const ACTIONS: &[(&str, Option<&str>, Action)] = &[
    ("add_host", None, grouping::add_host),
    ("assemble", None, transfer::assemble),
    ("assert", Some("that fail_msg msg quiet success_msg"), messages::assert),
    ("async_status", Some("jid mode"), async_status),
    ("copy", None, transfer::copy),
    ("debug", Some("msg var verbosity"), messages::debug),
    ("fail", Some("msg"), messages::fail),
    ("fetch", None, fetch::fetch),
    ("gather_facts", None, gathering::gather_facts),
    ("group_by", Some("key parents"), grouping::group_by),
    ("import_role", None, not_dynamic),
    ("import_tasks", None, not_dynamic),
    ("include_role", None, include),
    ("include_tasks", None, include),
    ("include_vars", Some(include_vars::OPTIONS), include_vars::include_vars),
    ("meta", None, not_dynamic),
    ("pause", Some("echo minutes prompt seconds"), messages::pause),
    ("raw", None, raw),
    ("reboot", Some(reconnect::REBOOT_OPTIONS), reconnect::reboot),
    ("script", Some("_raw_params cmd creates removes chdir executable decrypt"), transfer::script),
    ("set_fact", None, variables::set_fact),
    ("set_stats", Some("data per_host aggregate"), variables::set_stats),
    ("template", None, template::template),
    ("unarchive", None, transfer::unarchive),
    ("uri", None, transfer::uri),
    ("validate_argument_spec", None, argument_spec::validate),
    ("wait_for_connection", Some("connect_timeout delay sleep timeout"), reconnect::wait_for_connection),
];

/// The short and the full name of a native action or module, from any of its names.
pub fn native(name: &str) -> Option<(&'static str, String)> {
    match ACTIONS.iter().find(|(known, ..)| *known == name) {
        Some((short, ..)) => Some((short, format!("ansible.builtin.{short}"))),
        None => callsheet_modules::find(name).map(|spec| (spec.name, spec.full_name.to_owned())),
    }
}

pub(crate) fn plan(call: &Call<'_>) -> Result<Plan, Error> {
    let Found::Native(name) = call.action.found else {
        return Ok(call.hand_over(&format!("`{}`, which is not native", call.action.name))?.into());
    };
    let action = ACTIONS.iter().find(|(known, ..)| *known == name);
    if call.mode.async_seconds > 0 && action.is_some() && !matches!(name, "uri" | "gather_facts") {
        return Err(Error::new(format!("This action ({}) does not support async.", call.task().action)));
    }
    if name == "shell" && call.args.contains("expand_argument_vars") {
        return Err(Error::new(format!(
            "Unsupported parameters for ({}) module: expand_argument_vars",
            call.task().action
        )));
    }
    let Some((_, options, action)) = action else { return call.module(name, call.args.clone(), Vec::new()) };
    if let Some(options) = options
        && let Some(key) = call.args.keys().find(|key| !options.split(' ').any(|known| key.as_str() == Some(known)))
    {
        let error = Diagnostic::new(format!("Invalid options for {}: {key}", call.task().action)).at(key.span());
        return Err(error.suggest(&key.to_text(), options.split(' ')).into());
    }
    if matches!(name, "raw" | "reboot" | "wait_for_connection")
        && let Some(plugin) = call.foreign_plugin()?
    {
        return Ok(call.hand_over(&format!("the plugin `{plugin}`"))?.into());
    }
    let plan = || action(call, Args(call.args.clone()));
    // These reach outside by themselves, or more than once.
    if matches!(name, "fetch" | "pause" | "raw" | "reboot" | "wait_for_connection") {
        return Ok(call.recorded(|| call.carry_out(plan()?))?.into());
    }
    plan()
}

/// A task's rendered arguments. Null counts as absent.
pub(crate) struct Args(pub Dict);

impl Args {
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name).filter(|value| !value.is_none())
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.get(name).map(Value::to_text)
    }

    pub fn take(&mut self, name: &str) -> Option<Value> {
        self.0.remove(name).filter(|value| !value.is_none())
    }

    pub fn flag(&self, name: &str, default: bool) -> Result<bool, Error> {
        let Some(value) = self.get(name) else { return Ok(default) };
        value.as_bool_like().ok_or_else(|| {
            Error::new(format!("argument '{name}' is {}, which is not a valid boolean", value.repr())).at(value.span())
        })
    }

    pub fn number(&self, name: &str) -> Result<Option<f64>, Error> {
        let convert = |value: &Value| {
            value.as_number_like().ok_or_else(|| {
                Error::new(format!("argument '{name}' is {}, which is not a number", value.repr())).at(value.span())
            })
        };
        self.get(name).map(convert).transpose()
    }

    /// A list, or text with commas.
    pub fn texts(&self, name: &str) -> Vec<String> {
        match self.get(name) {
            None => Vec::new(),
            Some(Value::List(items) | Value::Tuple(items)) => items.iter().map(Value::to_text).collect(),
            Some(text) => {
                text.to_text().split(',').map(|part| part.trim().to_owned()).filter(|part| !part.is_empty()).collect()
            }
        }
    }
}

/// One word for a POSIX shell.
fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

fn include(_: &Call<'_>, mut args: Args) -> Result<Plan, Error> {
    let effect = Effect::Include { args: args.0.clone(), loop_vars: Dict::new(), label: None };
    let file = args.take("_raw_params").or_else(|| args.take("file"));
    let mut result = dict! { "include_args" => args.0 };
    result.extend(file.map(|file| ("include", file)));
    Ok(Reply::from(result).with(effect).into())
}

fn not_dynamic(call: &Call<'_>, _: Args) -> Result<Plan, Error> {
    Err(Error::new(format!("`{}` must be named as it is, not through a template", call.action.name)))
}

fn async_status(call: &Call<'_>, mut args: Args) -> Result<Plan, Error> {
    args.get("jid").ok_or_else(|| Error::new("missing required arguments: jid"))?;
    args.0.insert("_async_dir", call.async_folder()?);
    call.module("async_status", args.0, Vec::new())
}

fn raw(call: &Call<'_>, args: Args) -> Result<Plan, Error> {
    if call.mode.check {
        return Ok(dict! { "skipped" => true }.into());
    }
    let mut command = args.text("_raw_params").unwrap_or_default();
    if let Some(executable) = args.text("executable").filter(|executable| !executable.is_empty()) {
        command = format!("{executable} -c {}", quoted(&command));
    }
    // Over SSH the login's own shell reads the command, unless it is wrapped to be run as another user.
    let is_local = *call.endpoint()?.login == Login::Local;
    if let Some(shell) = call.chosen_shell()?
        && (is_local || call.endpoint()?.escalation.is_some())
    {
        command = format!("{shell} -c {}", quoted(&command));
    }
    if is_local {
        command = format!("cd {} || exit\n{command}", quoted(&call.task().context.play.folder.to_string_lossy()));
    }
    let output = match call.raw(&command, b"")? {
        Ok(output) => output,
        Err(error) => return Ok(call.failed_link(error).into()),
    };
    let text = |bytes: &[u8]| Str::new(String::from_utf8_lossy(bytes), Trust::Unsafe, None);
    let mut result = dict! { "rc" => output.status, "stdout" => text(&output.stdout), "stderr" => text(&output.stderr), "changed" => true };
    add_lines(&mut result);
    if output.status != 0 {
        result.extend(dict! { "failed" => true, "msg" => "non-zero return code" }.iter());
    }
    Ok(result.into())
}

/// The options that a native action or module takes, with their aliases. `None` if there is no fixed list.
pub fn options_of(name: &str) -> Option<Vec<&'static str>> {
    if let Some((_, Some(options), _)) = ACTIONS.iter().find(|(known, ..)| *known == name) {
        return Some(options.split(' ').collect());
    }
    let (module, own): (_, &[&str]) = match name {
        "template" => ("copy", template::OPTIONS),
        "copy" | "assemble" => (name, &["content", "decrypt", "local_follow", "remote_src", "src"]),
        "unarchive" => (name, &["copy", "decrypt"]),
        // These hand their options on, or let the controller have them.
        "package" | "service" | "fetch" | "shell" => return None,
        _ => (name, &[]),
    };
    let options =
        callsheet_modules::find(module)?.options.iter().flat_map(|option| option.aliases.iter().chain([&option.name]));
    Some(options.chain(own).copied().collect())
}
