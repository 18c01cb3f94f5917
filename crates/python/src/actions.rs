//! A task that is not native: a bare module goes straight to the host, anything more through Ansible's executor.

use std::time::Duration;

use callsheet_connection::{LinkError, Login, Request};
use callsheet_engine::{Call, Engine, Reply, blocking};
use callsheet_protocol::{ModuleCall, Program};
use callsheet_search::{Found, Plugin, Resolved};
use callsheet_source::Diagnostic;
use callsheet_templar::{Error, ErrorKind};
use callsheet_value::{Dialect, Dict, Holds, Str, Trust, Value, dict, json};

use crate::codec::{Codec, about_hosts, stored_variables};
use crate::worker::{Worker, no_questions};
use crate::{Python, output};

/// How long a connection plugin may take to close.
const CLOSE_LIMIT: Duration = Duration::from_secs(30);

/// As in Ansible, one process runs all of a task's items and retries on a host, and they share its connection.
struct TaskWorker {
    worker: Worker,
    /// Whether a plugin has made a connection of its own.
    has_connection: bool,
}

impl Drop for TaskWorker {
    fn drop(&mut self) {
        if self.has_connection && !self.worker.is_broken() {
            let close =
                || self.worker.ask("actions.close", Dict::new(), &Codec::default(), Some(CLOSE_LIMIT), &no_questions);
            if let Err(error) = blocking(close) {
                tracing::debug!(error = error.message(), "a connection plugin did not close");
            }
        }
    }
}

impl Python {
    pub(crate) fn run_task(&self, call: &Call<'_>, action: &Resolved, args: Dict, why: &str) -> Result<Reply, Error> {
        let mut borrows = call.python_plugin()?.is_none();
        if let Some(module) = self.bare_module(action).filter(|_| borrows) {
            match self.run_module(call, &module, &args)? {
                Some(reply) => return Ok(reply),
                None => borrows = false,
            }
        }
        borrows = borrows && !matches!(call.send(native(call, "ping", Dict::new())?)?, Err(LinkError::NoAgent(_)));
        call.take_slot()?;
        let kept = call.bridge_state().lock().take().and_then(|state| state.downcast::<TaskWorker>().ok());
        let mut kept = match kept {
            Some(kept) => kept,
            None => Box::new(TaskWorker { worker: blocking(|| self.task_worker(why))?, has_connection: false }),
        };
        kept.has_connection |= !borrows;
        self.warn_of_dialect(call.engine());
        let codec = Codec::default();
        let limit = (call.mode.timeout_seconds > 0).then(|| Duration::from_secs(call.mode.timeout_seconds));
        let description = described(call, action, args, borrows)?;
        let answerer = |question: &str, arguments: &Dict| match question {
            "module" => self.file_module(call, arguments),
            _ => on_host(call, question, arguments),
        };
        let answer = blocking(|| kept.worker.ask("actions.run", description, &codec, limit, &answerer));
        if !kept.worker.is_broken() {
            *call.bridge_state().lock() = Some(kept);
        }
        match answer {
            Ok(result) => {
                let shown = result
                    .as_dict()
                    .and_then(|result| result.get("_ansible_verbose_always"))
                    .is_some_and(Value::is_truthy);
                let mut reply = output::tidied(Reply::of_result(
                    result.with_trust(Trust::Unsafe).as_dict().cloned().unwrap_or_default(),
                ));
                reply.shown = shown;
                Ok(reply)
            }
            Err(error) if error.kind() == ErrorKind::Limit => Ok(call.failed_link(LinkError::TimedOut)),
            Err(error) => Err(error),
        }
    }

    /// Runs a module for an action, in the warm interpreter. `None` leaves it to Ansible.
    fn file_module(&self, call: &Call<'_>, arguments: &Dict) -> Result<Value, Error> {
        let Some(module) = self.catalog.plugin("modules", &text_argument(arguments, "name"), &[])? else {
            return Ok(Value::None);
        };
        let args = arguments.get("args").and_then(Value::as_dict).cloned().unwrap_or_default();
        Ok(self.run_module(call, &module, &args)?.map_or(Value::None, |reply| reply.result.into()))
    }

    /// The module, if no action plugin stands before it.
    pub(crate) fn bare_module(&self, action: &Resolved) -> Option<Plugin> {
        let find = |kind, name: &str| self.catalog.plugin(kind, name, &[]).ok().flatten();
        let (module, has_action) = match &action.found {
            Found::Python { module, action } => (module.clone()?, action.is_some()),
            Found::Native(_) => (find("modules", &action.name)?, false),
        };
        let is_windows = module.file.with_extension("ps1").exists();
        (!has_action
            && !is_windows
            && find("action", &module.name).is_none()
            && !self.catalog.names_action(&module.name))
        .then_some(module)
    }

    pub(crate) fn warn_of_dialect(&self, engine: &Engine) {
        let Some(installed) =
            callsheet_config::installed(&self.config).filter(|installed| installed.dialect() != self.dialect)
        else {
            return;
        };
        let other = if self.dialect == Dialect::Classic { Dialect::Modern } else { Dialect::Classic };
        let warning = format!(
            "plugins run in ansible-core {}, and so render templates in the {} dialect",
            installed.version,
            other.name()
        );
        engine.warn(Diagnostic::new(warning));
    }
}

/// The arguments of `actions.run`.
fn described(call: &Call<'_>, action: &Resolved, args: Dict, borrows: bool) -> Result<Dict, Error> {
    let (task, mode) = (call.task(), call.mode);
    let mut keywords = dict! {
        "name" => task.name.as_ref().map_or("".into(), |name| call.scope.render(&name.into()).unwrap_or(name.into()).with_trust(Trust::Unsafe)),
        "check_mode" => mode.check, "diff" => mode.diff, "no_log" => mode.no_log,
        "environment" => Value::from(Dict::from_iter(call.environment()?)).with_trust(Trust::Unsafe),
        "collections" => Value::list(task.context.collections.iter().map(String::as_str)),
    };
    if mode.async_seconds > 0 {
        keywords.insert("async", mode.async_seconds as i64);
        keywords.extend(task.poll.as_ref().map(|poll| ("poll", poll)));
    }
    let role = task.context.role.as_ref().map(
        |role| dict! { "name" => role.definition.name.as_str(), "path" => callsheet_bytes::from_os(&role.definition.path) },
    );
    let place = dict! {
        "folder" => callsheet_bytes::from_os(&task.context.play.dir),
        "path" => task.span.map(|span| format!("{}:{}", span.path().display(), span.line)).unwrap_or_default(),
        "search_path" => Value::list(task.search_path.iter().map(callsheet_bytes::from_os)),
        "role" => role,
    };
    let is_successor = task.action.ends_with("_facts") && action.name.ends_with("_info");
    let is_as_written = task.resolved.as_deref() == Some(action) && !is_successor;
    Ok(dict! {
        "host" => call.host_name(),
        "action" => if is_as_written { task.action.as_str() } else { &action.name },
        "args" => rendered(args),
        "variables" => stored_variables(&call.scope),
        "delegate" => call.delegate().map(|delegate| Value::list([Value::from(&delegate.name), stored_variables(call.connection_scope()).into()])),
        "connection" => Value::from(connection_variables(call, &mut keywords)?).with_trust(Trust::Unsafe),
        "keywords" => keywords,
        "place" => place,
        "borrows" => borrows,
    })
}

/// Arguments that Python must not render again. The author's text keeps its trust, since an action may evaluate it.
fn rendered(args: Dict) -> Value {
    let is_inert = |text: &Str| !text.has_braces() && !text.contains("{#") && !text.starts_with("#jinja2:");
    Value::from(args)
        .map_text(Holds::SAFE_TEXT, &|text| if is_inert(text) { text.clone() } else { text.with_trust(Trust::Unsafe) })
}

/// What keywords, flags and settings have decided, in the form that beats them all.
fn connection_variables(call: &Call<'_>, keywords: &mut Dict) -> Result<Dict, Error> {
    let endpoint = call.endpoint()?;
    let mut variables =
        dict! { "ansible_connection" => call.connection()?, "ansible_become" => endpoint.escalation.is_some() };
    keywords
        .extend([("connection", Value::from(call.connection()?)), ("become", endpoint.escalation.is_some().into())]);
    if let Login::Ssh(ssh) = &*endpoint.login {
        variables.extend(dict! {
            "ansible_host" => ssh.host.as_str(), "ansible_user" => ssh.user.as_deref(), "ansible_port" => ssh.port.map(u32::from),
            "ansible_password" => ssh.password.as_ref().map(|password| password.0.as_str()),
            "ansible_ssh_private_key_file" => ssh.private_key_file.as_deref(), "ansible_ssh_timeout" => ssh.timeout_seconds,
            "ansible_ssh_common_args" => ssh.common_args.as_str(), "ansible_ssh_extra_args" => ssh.extra_args.as_str(),
        }.iter());
    }
    if let Some(escalation) = &endpoint.escalation {
        keywords.extend([("become_method", escalation.method.as_str()), ("become_user", &escalation.user)]);
        variables.extend(dict! {
            "ansible_become_method" => escalation.method.as_str(), "ansible_become_user" => escalation.user.as_str(),
            "ansible_become_password" => escalation.password.as_ref().map(|password| password.0.as_str()),
            "ansible_become_exe" => escalation.executable.as_deref(), "ansible_become_flags" => escalation.flags.as_deref(),
        }.iter());
    }
    variables.retain(|_, value| !value.is_none());
    Ok(variables)
}

/// A plugin's commands carry their own environment, and run in check mode too.
fn native(call: &Call<'_>, module: &str, args: Dict) -> Result<Request, Error> {
    // A native module's JSON reader refuses the surrogates that stand for bytes in ASCII.
    let args = json::dump(&args.into(), &json::Options { ensure_ascii: false, ..Default::default() });
    let mut plain = ModuleCall::new(Program::Native(module.into()), args);
    plain.directory = call.request(plain.program.clone(), &Dict::new())?.call.directory;
    Ok(Request { call: plain, contents: Vec::new(), download: None, timeout: None })
}

fn text_argument(arguments: &Dict, name: &str) -> Str {
    arguments.get(name).and_then(Value::as_text).cloned().unwrap_or_else(|| "".into())
}

/// Does what a connection plugin would.
fn on_host(call: &Call<'_>, question: &str, arguments: &Dict) -> Result<Value, Error> {
    let text = |name| text_argument(arguments, name);
    let request = match question {
        "execute" => {
            let args = dict! { "_raw_params" => text("command"), "stdin" => text("stdin"), "stdin_add_newline" => false, "strip_empty_ends" => false };
            native(call, "shell", args)?
        }
        "put" => {
            let mut request = native(call, "copy", dict! { "dest" => text("destination"), "_offer" => 0 })?;
            let (offer, content) = call.offer(&text("source"))?;
            (request.call.offers, request.contents) = (vec![offer], vec![content]);
            request
        }
        "fetch" => {
            let file = std::fs::File::create(callsheet_bytes::to_path(&text("destination")))
                .map_err(|error| Error::new(format!("{}: {error}", text("destination"))))?;
            Request { download: Some(Box::new(file)), ..native(call, "fetch", dict! { "src" => text("source") })? }
        }
        "reset" => {
            call.engine().link.reset(&call.endpoint()?.login);
            return Ok(Value::None);
        }
        _ => return about_hosts(&call.scope, question, arguments),
    };
    let reply = call.send(request)?.map_or_else(|error| call.failed_link(error), |answer| Reply::of_module(&answer));
    match reply.result.get("missing") {
        Some(_) => Err(Error::new(format!("file or module does not exist: {}", text("source")))),
        None => Ok(Value::from(reply.result).with_trust(Trust::Plain)),
    }
}
