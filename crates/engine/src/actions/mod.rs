//! What the controller does for a task: all of it, or the half that precedes a module.
//!
//! [`plan`] has no side effects of its own. It returns a [`Plan`], which the task's next stage carries out.

mod args;
mod argument_spec;
mod fetch;
mod gathering;
mod grouping;
mod include;
mod include_vars;
mod messages;
mod module;
mod raw;
mod reconnect;
mod table;
mod template;
mod transfer;
mod variables;

use callsheet_source::Diagnostic;
use callsheet_templar::Error;

pub(crate) use self::args::Args;
use self::table::Work;
pub use self::table::controller_actions;
pub(crate) use self::table::{ActionSpec, bypasses_host_loop};
pub(crate) use self::template::{template_options, template_variables};
use crate::task::{Call, Plan};

/// The short and the full name of a native action or module, from any of its names.
pub fn native(name: &str) -> Option<(&'static str, String)> {
    match ActionSpec::named(name) {
        Some(spec) => Some((spec.name, format!("ansible.builtin.{name}"))),
        None => callsheet_modules::find(name).map(|spec| (spec.name, spec.full_name.to_owned())),
    }
}

pub(crate) fn plan(call: &Call<'_>) -> Result<Plan, Error> {
    let (spec, args) = (call.spec, Args(call.args.clone()));
    if call.mode.async_seconds > 0 && !spec.supports_async {
        let error = Error::new(format!("This action ({}) does not support async.", call.task().action));
        return Ok(call.refusal(error).into());
    }
    if let Some(options) = spec.options
        && let Some(key) = call.args.keys().find(|key| !options.split(' ').any(|known| key.as_str() == Some(known)))
    {
        let error = Diagnostic::new(format!("Invalid options for {}: {key}", call.task().action)).at(key.span());
        return Ok(call.refusal(with_option_hint(error, &key.to_text(), options.split(' ')).into()).into());
    }
    if matches!(spec.work, Work::Connection(_))
        && let Some(plugin) = call.python_plugin()?
    {
        return Ok(Plan::Python(format!("the plugin `{plugin}`")));
    }
    match spec.work {
        Work::Compute(plan) | Work::Module(plan) => plan(call, args),
        Work::Wait(perform) | Work::Connection(perform) => {
            Ok(Plan::later(move |call| call.recorded(|| perform(call, args))))
        }
    }
}

/// One word for a POSIX shell.
fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// The options that a native action or module takes, with their aliases. `None` if there is no fixed list.
pub fn options_of(name: &str) -> Option<Vec<&'static str>> {
    if let Some(options) = ActionSpec::named(name).and_then(|spec| spec.options) {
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

/// The names of the native actions and modules.
pub fn native_names() -> Vec<&'static str> {
    table::names().chain(callsheet_modules::all().iter().map(|spec| spec.name)).collect()
}

/// The values that a native module's option takes. Empty if it takes any.
pub fn choices_of(module: &str, option: &str) -> &'static [&'static str] {
    let options = callsheet_modules::find(module).into_iter().flat_map(|spec| &spec.options);
    let mut named = options.filter(|spec| spec.name == option || spec.aliases.contains(&option));
    named.next().map(|spec| spec.choices).unwrap_or_default()
}

/// Adds what an unknown option is likely to have been meant as.
pub fn with_option_hint<'a>(error: Diagnostic, option: &str, known: impl IntoIterator<Item = &'a str>) -> Diagnostic {
    match callsheet_playbook::is_task_keyword(option) {
        true => error.hint(format!("`{option}` is a keyword of the task: indent it as far as the module's name")),
        false => error.suggest(option, known),
    }
}

/// Explains a module's failure, if a keyword of the task stands among its options.
pub(crate) fn misplaced_keyword(task: &callsheet_playbook::Task) -> Option<Diagnostic> {
    let known = options_of(task.native()?)?;
    let is_misplaced = |name: &str| callsheet_playbook::is_task_keyword(name) && !known.contains(&name);
    let key = task.args.keys().find(|key| key.as_str().is_some_and(is_misplaced))?;
    let error = Diagnostic::new(format!("`{}` has no option `{key}`", task.action)).at(key.span());
    Some(with_option_hint(error.highlighting(key.to_text()), &key.to_text(), known))
}

/// A native module's page for a terminal. `None` for an action that has no module of its name.
pub fn describe_module(name: &str) -> Option<String> {
    let spec = callsheet_modules::find(name)?;
    let mut own = options_of(name).unwrap_or_default();
    own.retain(|own| !spec.options.iter().any(|option| option.name == *own || option.aliases.contains(own)));
    let more = if own.is_empty() { String::new() } else { format!("\nRead on the controller: {}\n", own.join(", ")) };
    Some(callsheet_modules::page(spec) + &more)
}
