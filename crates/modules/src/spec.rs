//! What a module accepts, as data.

use crate::args::{self, Schema, Values};
use crate::host::Host;
use crate::plan::{self, Module};
use crate::{Json, Map, Result};

/// How an option's value is coerced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    Text,
    /// Text in which `~` and `$NAME` are expanded.
    Path,
    Bool,
    Int,
    Float,
    List,
    Dict,
    /// Taken as given.
    Raw,
    /// Known to Ansible, but not implemented here.
    NotNative,
}

impl Kind {
    /// The name that `ansible-doc` uses.
    pub fn name(self) -> &'static str {
        match self {
            Self::Text => "str",
            Self::Path => "path",
            Self::Bool => "bool",
            Self::Int => "int",
            Self::Float => "float",
            Self::List => "list",
            Self::Dict => "dict",
            Self::Raw | Self::NotNative => "raw",
        }
    }
}

/// One option. Those whose name starts with `_` are the controller's, not the user's.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OptionSpec {
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    pub kind: Kind,
    pub default: Option<&'static str>,
    pub choices: &'static [&'static str],
    pub required: bool,
    pub no_log: bool,
    pub doc: &'static str,
}

/// When a module needs one of the run's `forks` slots, which bound how many hosts are disturbed at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SlotUse {
    /// It reads the host, or edits files. It still declines without a slot if it must run `validate`, fetch a URL or
    /// reload a setting.
    Never,
    /// Only to change something. Without a slot it looks, and declines if there is work to do.
    ToChange,
    /// It runs the user's command or makes a network request, so the controller takes a slot before sending it.
    /// [`Spec::slot_use`] makes the exceptions.
    Always,
}

pub struct Spec {
    /// What [`run`](crate::run) takes.
    pub name: &'static str,
    pub full_name: &'static str,
    /// Other short names, in the same collection.
    pub aliases: &'static [&'static str],
    pub summary: &'static str,
    pub options: Vec<OptionSpec>,
    pub supports_check_mode: bool,
    pub gives_facts: bool,
    pub only_reads: bool,
    pub slot: SlotUse,
    /// Whether `callsheet undo` can take back what it changes.
    pub is_undoable: bool,
    pub(crate) exclusive: Vec<&'static str>,
    pub(crate) one_of: Vec<&'static str>,
    /// Whether options that are not its own go on to another module.
    pub(crate) forwards: bool,
    pub(crate) start: fn(Values, &Host) -> Result<()>,
    unsupported: fn(&Map) -> Option<String>,
    may_do_nothing: fn(&Map, bool) -> bool,
}

impl Spec {
    pub(crate) fn of<M: Module>(full_name: &'static str, aliases: &'static [&'static str]) -> Self {
        let mut schema = Schema::default();
        M::declare(&mut schema);
        Self {
            name: full_name.rsplit('.').next().unwrap_or(full_name),
            full_name,
            aliases,
            summary: M::SUMMARY,
            options: schema.options,
            supports_check_mode: M::CHECK_MODE,
            gives_facts: M::GIVES_FACTS,
            only_reads: M::ONLY_READS,
            slot: M::SLOT,
            is_undoable: M::UNDOABLE,
            exclusive: schema.exclusive,
            one_of: schema.one_of,
            forwards: schema.forwards,
            start: if cfg!(feature = "agent") {
                plan::converge::<M>
            } else {
                |_, _| Err(crate::failure::Failure::new("This module runs only in the agent"))
            },
            unsupported: M::unsupported,
            may_do_nothing: M::may_do_nothing,
        }
    }

    /// Compiles the module's code into the controller too.
    pub(crate) fn also_on_controller<M: Module>(self) -> Self {
        Self { start: plan::converge::<M>, ..self }
    }

    /// [`Spec::slot`] for one call. A command with `creates`, say, looks first, so that a converged run never waits.
    pub fn slot_use(&self, args: &Map, check: bool) -> SlotUse {
        match self.slot {
            SlotUse::Always if (self.may_do_nothing)(args, check) => SlotUse::ToChange,
            other => other,
        }
    }

    /// Names an option or value that Ansible accepts and this module does not implement.
    pub fn unsupported(&self, args: &Map) -> Option<String> {
        let asks = |value: &Json| match value {
            Json::Null => false,
            Json::Array(items) => !items.is_empty(),
            other => other != "" && args::boolean(other) != Some(false),
        };
        let mut refused = self.options.iter().filter(|option| option.kind == Kind::NotNative);
        let option = refused.find(|option| args.get(option.name).is_some_and(asks));
        let what = option.map(|option| format!("the option {}", option.name)).or_else(|| (self.unsupported)(args))?;
        Some(format!("{what} of {}", self.name))
    }
}
