//! Every native action, described once. Nothing else in the engine decides by an action's name.

use callsheet_search::{Catalog, Found, Resolved};
use callsheet_templar::Error;

use super::{
    Args, argument_spec, fetch, gathering, grouping, include, include_vars, messages, module, raw, reconnect, template,
    transfer, variables,
};
use crate::task::{Call, Plan, Reply};

#[derive(Clone, Copy)]
pub(crate) enum Work {
    /// Works out its result on the controller, without side effects.
    Compute(fn(&Call<'_>, Args) -> Result<Plan, Error>),
    /// Prepares a module's request, without side effects.
    Module(fn(&Call<'_>, Args) -> Result<Plan, Error>),
    /// Waits on the controller.
    Wait(fn(&Call<'_>, Args) -> Result<Reply, Error>),
    /// Uses the connection in a way of its own, which counts as one operation.
    Connection(fn(&Call<'_>, Args) -> Result<Reply, Error>),
}

pub(crate) struct ActionSpec {
    pub name: &'static str,
    pub work: Work,
    /// `None` if it takes any option, or leaves the check to its module.
    pub options: Option<&'static str>,
    /// Options that hold expressions or specifications, which the action renders itself, if at all.
    pub unrendered: &'static [&'static str],
    /// One host runs it for the whole batch.
    pub runs_once: bool,
    pub supports_async: bool,
    /// Its result holds the author's values, which keep their trust.
    pub sets_variables: bool,
    /// It gathers the facts that the play's `environment` may need.
    pub gathers_facts: bool,
    /// `--stream` shows its output.
    pub streams: bool,
    /// It looks for files on the controller, to send them.
    pub sends_files: bool,
}

const fn action(name: &'static str, work: Work) -> ActionSpec {
    ActionSpec {
        name,
        work,
        options: None,
        unrendered: &[],
        runs_once: false,
        supports_async: false,
        sets_variables: false,
        gathers_facts: false,
        streams: false,
        sends_files: false,
    }
}

const fn sending_files(spec: ActionSpec) -> ActionSpec {
    ActionSpec { sends_files: true, ..spec }
}

const fn with_options(name: &'static str, work: Work, options: &'static str) -> ActionSpec {
    ActionSpec { options: Some(options), ..action(name, work) }
}

/// Any module that has no row of its own, native or not.
const PLAIN_MODULE: ActionSpec = ActionSpec { supports_async: true, ..action("", Work::Module(module::plain)) };

const ACTIONS: &[ActionSpec] = {
    use Work::{Compute, Connection, Module, Wait};
    const SCRIPT_OPTIONS: &str = "_raw_params cmd creates removes chdir executable decrypt";
    &[
        ActionSpec { runs_once: true, ..action("add_host", Compute(grouping::add_host)) },
        sending_files(action("assemble", Module(transfer::assemble))),
        ActionSpec {
            unrendered: &["that"],
            ..with_options("assert", Compute(messages::assert), "that fail_msg msg quiet success_msg")
        },
        with_options("async_status", Module(module::async_status), "jid mode"),
        ActionSpec { name: "command", streams: true, ..PLAIN_MODULE },
        sending_files(action("copy", Module(transfer::copy))),
        with_options("debug", Compute(messages::debug), "msg var verbosity"),
        with_options("fail", Compute(messages::fail), "msg"),
        action("fetch", Connection(fetch::fetch)),
        ActionSpec {
            supports_async: true,
            gathers_facts: true,
            ..action("gather_facts", Module(gathering::gather_facts))
        },
        with_options("group_by", Compute(grouping::group_by), "key parents"),
        action("import_role", Compute(include::refuse_templated_name)),
        action("import_tasks", Compute(include::refuse_templated_name)),
        ActionSpec { unrendered: &["apply"], ..action("include_role", Compute(include::include)) },
        ActionSpec { unrendered: &["apply"], ..action("include_tasks", Compute(include::include)) },
        ActionSpec {
            sets_variables: true,
            ..with_options("include_vars", Compute(include_vars::include_vars), include_vars::OPTIONS)
        },
        action("meta", Compute(include::refuse_templated_name)),
        ActionSpec { runs_once: true, ..with_options("pause", Wait(messages::pause), "echo minutes prompt seconds") },
        action("raw", Connection(raw::raw)),
        with_options("reboot", Connection(reconnect::reboot), reconnect::REBOOT_OPTIONS),
        ActionSpec {
            streams: true,
            sends_files: true,
            ..with_options("script", Module(transfer::script), SCRIPT_OPTIONS)
        },
        ActionSpec { sets_variables: true, ..action("set_fact", Compute(variables::set_fact)) },
        with_options("set_stats", Compute(variables::set_stats), "data per_host aggregate"),
        ActionSpec { name: "setup", gathers_facts: true, ..PLAIN_MODULE },
        ActionSpec { streams: true, supports_async: true, ..action("shell", Module(module::shell)) },
        sending_files(action("template", Module(template::template))),
        sending_files(action("unarchive", Module(transfer::unarchive))),
        ActionSpec { supports_async: true, sends_files: true, ..action("uri", Module(transfer::uri)) },
        ActionSpec {
            unrendered: &["argument_spec"],
            ..action("validate_argument_spec", Compute(argument_spec::validate))
        },
        with_options(
            "wait_for_connection",
            Connection(reconnect::wait_for_connection),
            "connect_timeout delay sleep timeout",
        ),
    ]
};

/// The actions that neither reach a host nor wait.
pub fn controller_actions() -> impl Iterator<Item = &'static str> {
    ACTIONS.iter().filter(|spec| matches!(spec.work, Work::Compute(_))).map(|spec| spec.name)
}

impl ActionSpec {
    pub(super) fn named(name: &str) -> Option<&'static Self> {
        ACTIONS.iter().find(|spec| spec.name == name)
    }

    pub fn of(action: &Resolved) -> &'static Self {
        match action.found {
            Found::Native(name) => Self::named(name).unwrap_or(&PLAIN_MODULE),
            Found::Python { .. } => &PLAIN_MODULE,
        }
    }

    pub fn reaches_host(&self) -> bool {
        matches!(self.work, Work::Module(_) | Work::Connection(_))
    }
}

/// Whether one host runs the action for its whole batch, be it ours or a plugin.
pub(crate) fn bypasses_host_loop(action: &Resolved) -> bool {
    ActionSpec::of(action).runs_once || Catalog::runs_once(action)
}

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    ACTIONS.iter().map(|spec| spec.name)
}
