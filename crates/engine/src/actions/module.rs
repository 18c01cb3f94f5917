//! Actions that are little more than their module.

use callsheet_search::Found;
use callsheet_templar::Error;

use super::Args;
use crate::task::{Call, Plan};

pub(super) fn plain(call: &Call<'_>, args: Args) -> Result<Plan, Error> {
    match call.action.found {
        Found::Native(name) => call.module(name, args.0, Vec::new()),
        Found::Python { .. } => Ok(Plan::Python(format!("`{}`, which is not native", call.action.name))),
    }
}

pub(super) fn shell(call: &Call<'_>, args: Args) -> Result<Plan, Error> {
    if args.0.contains("expand_argument_vars") {
        let action = &call.task().action;
        return Err(Error::new(format!("Unsupported parameters for ({action}) module: expand_argument_vars")));
    }
    plain(call, args)
}

pub(super) fn async_status(call: &Call<'_>, mut args: Args) -> Result<Plan, Error> {
    args.get("jid").ok_or_else(|| Error::new("missing required arguments: jid"))?;
    args.0.insert("_async_dir", call.async_dir()?);
    call.module("async_status", args.0, Vec::new())
}
