//! What an action may ask and do: one item of one task on one host.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use callsheet_config::keys;
use callsheet_connection::{Content, Endpoint, LinkError, Login, Request};
use callsheet_events::{Delegate, Outcome, TaskInfo};
use callsheet_inventory::HostId;
use callsheet_playbook::Task;
use callsheet_protocol::{Background, Declined, ModuleCall, Offer, Program};
use callsheet_search::Resolved;
use callsheet_source::Diagnostic;
use callsheet_templar::{Error, Scope};
use callsheet_value::{Dict, List, Str, Value, json};

use super::connection::{Route, TargetHost};
use super::recording::Operations;
use super::reply::is_set;
use super::{Interpreter, Plan, Reply, Step, omit};
use crate::Engine;
use crate::actions::ActionSpec;
use crate::bridge::BridgeState;
use crate::files::Offered;

#[derive(Clone, Copy, Debug, Default)]
pub struct Mode {
    pub check: bool,
    pub diff: bool,
    pub no_log: bool,
    /// Zero for none.
    pub timeout_seconds: u64,
    /// The `async` keyword; zero for none.
    pub async_seconds: u64,
}

pub struct Call<'a> {
    pub(crate) step: &'a Step,
    pub(crate) host: HostId,
    pub scope: Scope,
    pub mode: Mode,
    pub(crate) action: Arc<Resolved>,
    pub(crate) spec: &'static ActionSpec,
    /// The task's arguments, rendered.
    pub(crate) args: Dict,
    pub(crate) target: TargetHost,
    /// Its index among all the items of its loop.
    pub(super) item: Option<(usize, List)>,
    pub(crate) delegate: Option<Delegate>,
    /// The host that facts go to, under `delegate_facts`.
    pub(crate) facts_for: Option<HostId>,
    /// Facts go to a delegate that is in no inventory, so nobody gets them.
    pub(crate) loses_facts: bool,
    pub(crate) route: OnceLock<Result<Route, Error>>,
    pub(super) environment: OnceLock<Result<Vec<(String, String)>, Error>>,
    pub(super) operations: Operations,
}

impl Call<'_> {
    pub fn engine(&self) -> &Arc<Engine> {
        &self.step.engine
    }

    pub fn task(&self) -> &Arc<Task> {
        &self.step.task
    }

    pub fn info(&self) -> &Arc<TaskInfo> {
        &self.step.info
    }

    pub fn host_name(&self) -> &Str {
        self.step.layers.store.inventory.name(self.host)
    }

    pub fn delegate(&self) -> Option<&Delegate> {
        self.delegate.as_ref()
    }

    /// What the bridge leaves here is there for the task's next item or retry on this host, and dropped after the last.
    pub fn bridge_state(&self) -> &BridgeState {
        &self.target.held.by_bridge
    }

    /// The variables that decide the connection: the delegate's, if there is one.
    pub fn connection_scope(&self) -> &Scope {
        &self.target.scope
    }

    pub(crate) fn route(&self) -> Result<&Route, Error> {
        self.route.get_or_init(|| self.target.route(self.step, &self.scope)).as_ref().map_err(Error::clone)
    }

    /// The connection or become plugin that only Python can serve, if the task has one.
    pub fn python_plugin(&self) -> Result<Option<&str>, Error> {
        Ok(self.route()?.python.as_deref())
    }

    /// Where the task runs. With a Python connection plugin, it holds the settings that SSH would have used.
    pub fn endpoint(&self) -> Result<&Endpoint, Error> {
        Ok(&self.route()?.endpoint)
    }

    /// The name of the connection plugin.
    pub fn connection(&self) -> Result<&str, Error> {
        Ok(&self.route()?.connection)
    }

    /// Whether the connection, `become` or `environment` has turned out to be wrong, whatever the action is.
    pub(super) fn has_broken_keywords(&self) -> bool {
        self.route.get().is_some_and(Result::is_err) || self.environment.get().is_some_and(Result::is_err)
    }

    pub fn environment(&self) -> Result<Vec<(String, String)>, Error> {
        self.environment.get_or_init(|| self.render_environment()).clone()
    }

    fn render_environment(&self) -> Result<Vec<(String, String)>, Error> {
        let mut merged = Dict::new();
        let gathers = self.spec.gathers_facts;
        for level in &self.task().context.environment {
            let rendered = match level {
                Value::Dict(level) if gathers => {
                    let known = |(_, value): &(&Value, &Value)| {
                        !self.scope.render(value).is_err_and(|error| error.is_undefined())
                    };
                    self.scope.render_args(&level.iter().filter(known).collect()).map(Value::from)
                }
                Value::Dict(level) => self.scope.render_args(level).map(Value::from),
                template => self.scope.render(template),
            };
            match rendered {
                // The environment of a play may need the facts that are being gathered.
                Err(error) if error.is_undefined() && gathers => {}
                Ok(Value::None | Value::Omit) => {}
                Ok(Value::Dict(level)) => merged.extend(level.iter()),
                Ok(other) if !other.is_truthy() => {}
                // The value is not shown, since it may hold a secret.
                Ok(other) => self.engine().warn(
                    Diagnostic::new(format!("could not parse environment value, skipping: a {}", other.type_name()))
                        .at(level.span())
                        .hint("give a dictionary, as in `environment: {NAME: value}`"),
                ),
                Err(error) => return Err(error),
            }
        }
        Ok(omit::for_host(&merged)?.iter().map(|(name, value)| (name.to_text(), value.to_text())).collect())
    }

    pub(crate) fn async_dir(&self) -> Result<String, Error> {
        let named = self.target.scope.variable("ansible_async_dir")?.map(|dir| dir.to_text());
        Ok(named.or_else(|| self.engine().config.text(keys::sh::ASYNC_DIR)).unwrap_or_default())
    }

    /// A request to run a program with this task's mode, environment and time limit.
    pub fn request(&self, program: Program, args: &Dict) -> Result<Request, Error> {
        let Mode { check, diff, no_log, async_seconds, .. } = self.mode;
        let is_local = *self.endpoint()?.login == Login::Local;
        // The agent reads escaped bytes as we hold them, and Python reads them as `\udcXX`.
        let ensure_ascii = !matches!(program, Program::Native(_));
        let call = ModuleCall {
            program,
            args: json::dump(&args.clone().into(), &json::Options { ensure_ascii, ..Default::default() }),
            check,
            diff,
            no_log,
            verbosity: self.engine().options.verbosity,
            environment: self.environment()?,
            directory: is_local.then(|| callsheet_bytes::from_os(&self.task().context.play.dir)),
            background: match async_seconds {
                0 => None,
                limit_seconds => Some(Background { limit_seconds, directory: self.async_dir()? }),
            },
            offers: Vec::new(),
            has_slot: true,
            recording: None,
            python_candidates: Vec::new(),
        };
        Ok(Request { call, contents: Vec::new(), download: None, timeout: self.timeout() })
    }

    /// A file of the controller's, as it is, for a request.
    pub fn offer(&self, path: &str) -> Result<(Offer, Content), Error> {
        let (offered, _) = self.engine().files.offer(&callsheet_bytes::to_path(path), None)?;
        Ok((offered.offer, offered.content))
    }

    pub(super) fn timeout(&self) -> Option<Duration> {
        (self.mode.timeout_seconds > 0).then(|| Duration::from_secs(self.mode.timeout_seconds))
    }

    /// Plans to run a native module, or hands the task to Python if the module lacks one of the options.
    pub(crate) fn module(&self, name: &str, mut args: Dict, files: Vec<Offered>) -> Result<Plan, Error> {
        if let Some(plugin) = self.python_plugin()? {
            return Ok(Plan::Python(format!("the plugin `{plugin}`")));
        }
        let sets_label = || ["seuser", "serole", "setype", "selevel"].iter().any(|option| is_set(&args, option));
        if sets_label() && self.engine().config.is_set(keys::DEFAULT_SELINUX_SPECIAL_FS) {
            return Ok(Plan::Python("the setting `special_context_filesystems`".into()));
        }
        if matches!(name, "command" | "shell") && self.open_file_limit()? > 0 {
            return Ok(Plan::Python("the setting `python_module_rlimit_nofile`".into()));
        }
        args.insert("_dialect", self.engine().dialect.name());
        self.add_choices(name, &mut args)?;
        let mut request = self.request(Program::Native(name.to_owned()), &args)?;
        // A script is no Python module to Ansible either. An interpreter that does not render matters only to Python.
        if name != "script" {
            request.call.python_candidates = self.interpreter().map(Interpreter::candidates).unwrap_or_default();
        }
        let lacking = callsheet_modules::find(name)
            .and_then(|spec| spec.unsupported(&serde_json::from_str(&request.call.args).ok()?));
        if let Some(option) = lacking {
            return Ok(Plan::Python(option));
        }
        (request.call.offers, request.contents) = files.into_iter().map(|file| (file.offer, file.content)).unzip();
        Ok(Plan::Module(Box::new(request)))
    }

    /// Lets Python run the whole task, before anything has changed.
    pub(crate) fn fall_back_to_python(&self, why: &str) -> Result<Reply, Error> {
        self.run_in_python(&self.action, self.args.clone(), why)
    }

    pub(crate) fn run_in_python(&self, action: &Resolved, args: Dict, why: &str) -> Result<Reply, Error> {
        tracing::debug!(host = %self.host_name(), action = action.name, why, "running in Python");
        let missing = || Error::new(format!("this task needs Python with ansible-core, because of {why}"));
        self.recorded(|| {
            let bridge = self.engine().bridge().ok_or_else(missing)?;
            if !self.mode.check
                && self.engine().undo_log().is_some()
                && callsheet_config::python(&self.engine().config).is_some()
            {
                self.note_irreversible("Python")?;
            }
            bridge.run(self, action, args, why)
        })
    }

    pub(crate) fn carry_out(&self, plan: Plan) -> Result<Reply, Error> {
        match plan {
            Plan::Done(reply) => Ok(reply),
            Plan::Module(request) => self.run_module(*request),
            Plan::Python(why) => self.fall_back_to_python(&why),
            Plan::Later(perform) => perform(self),
        }
    }

    pub fn failed_link(&self, error: LinkError) -> Reply {
        self.note_link_error(&error);
        Reply::of_error(error, &self.task().action, self.mode.timeout_seconds)
    }

    /// A native module's answer as a reply.
    pub(crate) fn received(&self, answer: Result<Vec<u8>, LinkError>) -> Result<Reply, Error> {
        match answer {
            Ok(output) => Ok(Reply::of_module(&output)),
            Err(LinkError::Declined(Declined::Unsupported(why))) => self.fall_back_to_python(&why),
            Err(LinkError::NoAgent(why)) => self.fall_back_to_python(&format!("a host that can run no agent ({why})")),
            Err(error) => Ok(self.failed_link(error)),
        }
    }

    /// Waits between attempts, unless the next is on record.
    pub(super) fn delay(&self, seconds: f64) {
        if !self.engine().recorder().is_some_and(|recorder| recorder.has_more(self.host_name())) {
            self.engine().sleep(seconds);
        }
    }

    pub(crate) fn outcome(&self, reply: &Reply) -> Outcome {
        Outcome { delegate: self.delegate.clone(), ..self.step.outcome(self.host, reply, self.mode.no_log) }
    }
}
