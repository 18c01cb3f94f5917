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
        return Err(Error::new(format!("This action ({}) does not support async.", call.task().action)));
    }
    if let Some(options) = spec.options
        && let Some(key) = call.args.keys().find(|key| !options.split(' ').any(|known| key.as_str() == Some(known)))
    {
        let error = Diagnostic::new(format!("Invalid options for {}: {key}", call.task().action)).at(key.span());
        return Err(error.suggest(&key.to_text(), options.split(' ')).into());
    }
    if matches!(spec.work, Work::Connection(_))
        && let Some(plugin) = call.foreign_plugin()?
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
