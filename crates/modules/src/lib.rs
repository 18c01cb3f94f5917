//! The modules that run on a managed host without Python, and their option specs, which the controller reads too.
//!
//! A module is a struct of options. `#[derive(Args)]` turns it into a [`Spec`], which validates a task's arguments and
//! gives the reference page. [`run`] looks the spec up, fills the struct, and calls its `Module::plan` with:
//!
//! - a `Host`: this call's environment, the programs and accounts that it can look at, and the result so far;
//! - a `Plan`, to which it adds steps. A step gets a `Writer`, which is a `Host` that may also be modified. Only the
//!   runner makes one, and not in check mode, so a module needs no check-mode branch to be safe. A step tells its
//!   `Writer` what it is about to replace, for [`undo`].
//!
//! While planning, a module may decline the call: [`Declined::Unsupported`] for a state or an answer that has not been
//! compared with Ansible, which then runs its own module, or [`Declined::NeedsSlot`] (see [`SlotUse`]). Once a step has
//! run, the runner turns a decline into a plain failure, so nothing is ever done twice.
//!
//! Several calls run at once on threads of one resident process. So nothing here changes the process's directory,
//! environment or umask, and nothing is remembered from one call to the next.

mod args;
mod commands;
mod disk;
mod facts;
mod failure;
mod files;
mod host;
mod net;
mod packages;
mod pattern;
mod plan;
mod reference;
mod registry;
mod spec;
mod system;
pub mod temporary;
mod text;
pub mod undo;

use callsheet_protocol::{Channel, Declined, ModuleCall};

pub use disk::close_for_running;
use failure::Result;
pub use reference::{page, reference};
pub use registry::{all, find};
pub use spec::{Kind, OptionSpec, SlotUse, Spec};

type Json = serde_json::Value;
type Map = serde_json::Map<String, Json>;

/// What nearly every module uses.
mod prelude {
    pub(crate) use std::fs;
    pub(crate) use std::os::unix::fs::MetadataExt;
    pub(crate) use std::path::{Path, PathBuf};

    pub(crate) use callsheet_macros::Args;
    pub(crate) use serde_json::json;

    pub(crate) use crate::args::{NotNative, Presence, any_given, choices, needed};
    pub(crate) use crate::failure::{Context, Failure, bail, fall_back};
    pub(crate) use crate::host::{Host, HostPath};
    pub(crate) use crate::plan::{Module, Plan, Writer};
    pub(crate) use crate::spec::SlotUse;
    pub(crate) use crate::text::{ToOs, ToText, object};
    pub(crate) use crate::{Json, Map, Result};
}

/// Runs one module. The result always has `changed`; a failure has `failed` and `msg`.
pub fn run(name: &str, call: &ModuleCall, channel: &mut dyn Channel) -> std::result::Result<Map, Declined> {
    let attempt = std::panic::AssertUnwindSafe(|| match find(name) {
        Some(spec) => plan::execute(spec, call, channel),
        None => Err(Declined::Unsupported(format!("the module {name}"))),
    });
    std::panic::catch_unwind(attempt).unwrap_or_else(|_| {
        Ok(failure::Failure::new(format!("internal error in the {name} module; please report it")).into_result())
    })
}
