//! What the engine asks of Python.

use std::any::Any;
use std::sync::Arc;

use callsheet_search::Resolved;
use callsheet_templar::{Error, Function, Kind, LookupResult, Scope};
use callsheet_value::{Dict, Value};
use parking_lot::Mutex;

use crate::{Call, Reply, StartedPlay};

/// See [`Call::bridge_state`].
pub type BridgeState = Mutex<Option<Box<dyn Any + Send>>>;

/// Runs what is not native, as the user's ansible-core would. Whatever waits should do so within [`crate::blocking`].
pub trait Bridge: Send + Sync {
    /// Runs a task once, with its arguments rendered. `action` is native when only an option, the connection, the
    /// become method or the host is beyond us. `why` says which, for messages.
    fn run(&self, call: &Call<'_>, action: &Resolved, args: Dict, why: &str) -> Result<Reply, Error>;

    /// These will be run soon, so Python may start while hosts log in. It must not wait, and reports no error.
    fn expect(&self, _actions: Vec<Arc<Resolved>>) {}

    /// Lets callbacks act on a play's start, and gives the play variables that they set.
    fn play_started(&self, _play: &StartedPlay<'_>) -> Dict {
        Dict::new()
    }

    /// `None` if there is no such lookup.
    fn lookup(&self, name: &str, terms: &[Value], options: &Dict, scope: &Scope)
    -> Option<Result<LookupResult, Error>>;

    /// A filter or test of the project's or a collection's. Asked for every name, so it must not start Python in vain.
    fn function(&self, kind: Kind, name: &str) -> Option<Arc<dyn Function>>;
}
