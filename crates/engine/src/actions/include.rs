//! `include_tasks` and `include_role`. The scheduler loads what they ask for.

use callsheet_templar::Error;
use callsheet_value::{Dict, dict};

use super::Args;
use crate::task::{Call, Effect, Plan, Reply};

pub(super) fn include(_: &Call<'_>, mut args: Args) -> Result<Plan, Error> {
    let effect = Effect::Include { args: args.0.clone(), loop_vars: Dict::new(), label: None };
    let file = args.take("_raw_params").or_else(|| args.take("file"));
    let mut result = dict! { "include_args" => args.0 };
    result.extend(file.map(|file| ("include", file)));
    Ok(Reply::from(result).with(effect).into())
}

pub(super) fn refuse_templated_name(call: &Call<'_>, _: Args) -> Result<Plan, Error> {
    Err(Error::new(format!("`{}` must be named as it is, not through a template", call.action.name)))
}
