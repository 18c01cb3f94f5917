//! What variables add to a native module's arguments, and how a result reports the arguments.

use callsheet_config::keys;
use callsheet_modules::{Kind, OptionSpec};
use callsheet_search::Found;
use callsheet_templar::Error;
use callsheet_value::{Dict, Trust, Value, dict};

use super::{Call, Interpreter, is_set};

impl Call<'_> {
    /// The shell that runs command lines on the target, unless it is the usual one.
    pub(crate) fn chosen_shell(&self) -> Result<Option<Value>, Error> {
        let named = self.target.scope.variable("ansible_shell_executable")?.filter(Value::is_truthy);
        let shell = named.unwrap_or_else(|| self.engine().config.value(keys::DEFAULT_EXECUTABLE));
        Ok(Some(shell).filter(|shell| shell.is_truthy() && shell.as_str() != Some("/bin/sh")))
    }

    /// Adds the interpreter, the shell or the manager that the target's variables choose.
    pub(super) fn add_choices(&self, module: &str, args: &mut Dict) -> Result<(), Error> {
        let scope = &self.target.scope;
        let fact =
            |name| Ok::<_, Error>(scope.variable("ansible_facts")?.and_then(|all| all.as_dict()?.get(name).cloned()));
        let is_open = || args.get("use").is_none_or(|manager| manager.as_str() == Some("auto"));
        let (option, chosen) = match module {
            "setup" | "pip" => match self.interpreter()? {
                Interpreter::Chosen(python) => ("_python", Some(python.into())),
                Interpreter::Candidates(_) => return Ok(()),
            },
            "shell" if !is_set(args, "executable") => ("executable", self.chosen_shell()?),
            "command" if is_set(args, "_uses_shell") && !is_set(args, "executable") => {
                ("executable", self.chosen_shell()?)
            }
            "script" => ("_shell", self.chosen_shell()?),
            "copy" | "assemble" if self.mode.diff && self.engine().config.is_set(keys::MAX_FILE_SIZE_FOR_DIFF) => (
                "_largest_diff",
                self.engine().config.int(keys::MAX_FILE_SIZE_FOR_DIFF).map(|bytes| bytes.max(0).to_string().into()),
            ),
            "package" if is_open() => ("use", scope.variable("ansible_package_use")?.or(fact("pkg_mgr")?)),
            "service" if is_open() => ("use", fact("service_mgr")?),
            _ => return Ok(()),
        };
        let is_choice = |name: &str| !name.is_empty() && !name.starts_with("auto") && name != "unknown";
        args.extend(chosen.filter(|name| name.as_str().is_some_and(is_choice)).map(|name| (option, name)));
        Ok(())
    }

    /// Whether anyone could see the result's `invocation`, which is otherwise not worked out.
    pub(super) fn shows_invocation(&self) -> bool {
        let (engine, task) = (self.engine(), self.task());
        let is_registered = task.register.is_some() || self.step.reads_own_result;
        let is_shown = engine.options.verbosity > 2 || engine.options.is_for_runner;
        (is_registered || is_shown) && self.step.injects_invocation(&self.scope)
            || engine.rules.items_keep_invocation && (is_shown || is_registered && task.looping.is_some())
    }

    /// A native module's `invocation`: every option, with its default unless it was given.
    pub(super) fn invocation(&self) -> Option<Dict> {
        let Found::Native(name) = self.action.found else { return None };
        let mut args = self.args.clone();
        let spec = callsheet_modules::find(if name == "template" { "copy" } else { name })?;
        for option in spec.options.iter().filter(|option| !option.name.starts_with('_')) {
            let given = [option.name].iter().chain(option.aliases).find_map(|name| self.args.get(name).cloned());
            args.insert(option.name, reported(option, given.or(option.default.map(Value::from)).unwrap_or_default()));
            if option.no_log {
                args.retain(|name, _| !option.aliases.iter().any(|alias| name.as_str() == Some(alias)));
            }
        }
        Some(dict! { "module_args" => Value::from(args).with_trust(Trust::Unsafe) })
    }
}

fn reported(option: &OptionSpec, value: Value) -> Value {
    match (option.kind, &value) {
        (Kind::Bool, _) if !value.is_none() => value.as_bool_like().map_or(value, Value::from),
        (_, Value::None) => value,
        _ if option.no_log => "VALUE_SPECIFIED_IN_NO_LOG_PARAMETER".into(),
        (Kind::Int, Value::Str(text)) => text.parse().map_or(value.clone(), Value::Int),
        (Kind::List, Value::Str(text)) => Value::list(text.split(',')),
        (Kind::Text | Kind::Path, Value::Int(_) | Value::Float(_) | Value::Bool(_)) => value.to_text().into(),
        _ => value,
    }
}
