//! Jinja's global functions.

use callsheet_value::{Dict, Value};
use parking_lot::Mutex;

use crate::call::{Builtin, Convert, Named, Rest, Unforced};
use crate::methods::containers::pairs;
use crate::objects::{Cycler, Function, Joiner, Namespace, Range};
use crate::{Context, Result, bail, builtins};

pub const GLOBALS: &[Builtin] = builtins![
    "range" => range(context, first, second, step = 1),
    "dict" => dict(context, sources, named),
    "namespace" => namespace(sources, named),
    "cycler" => cycler(items),
    "joiner" => joiner(sep = ", "),
];

/// A builtin as a value that a template can call.
pub fn function(builtin: &'static Builtin) -> Value {
    Value::object(Function { builtin, receiver: None })
}

fn range(context: &dyn Context, first: i64, second: Option<i64>, step: i64) -> Result<Value> {
    if step == 0 {
        bail!("range() arg 3 must not be zero");
    }
    let (start, stop) = second.map_or((0, first), |stop| (first, stop));
    Ok(Value::object(Range { start, stop, step, limits: *context.limits() }))
}

fn dict(context: &dyn Context, sources: Rest, named: Named) -> Result<Dict> {
    named.0.iter().try_for_each(|(_, value)| Unforced::convert(value, context).map(drop))?;
    Ok(pairs(sources, named)?.into_iter().collect())
}

fn namespace(sources: Rest, named: Named) -> Result<Value> {
    Ok(Value::object(Namespace(Mutex::new(pairs(sources, named)?.into_iter().collect()))))
}

fn cycler(items: Rest) -> Result<Value> {
    if items.0.is_empty() {
        bail!("at least one item has to be provided");
    }
    Ok(Value::object(Cycler { items: items.0.to_vec(), position: 0.into() }))
}

fn joiner(separator: Unforced) -> Value {
    Value::object(Joiner { separator: separator.0, calls: 0.into() })
}
