//! Which definition of a name counts. Nothing is merged for a host: names are looked up through shared layers.

mod cache;
mod facts;
mod implied;
mod layers;
mod play_files;
mod reserved;
mod store;

pub(crate) use cache::FactCache;
pub use cache::{CachePlugin, cached_facts};
pub(crate) use facts::Facts;
pub(crate) use layers::{Layers, PlayVars, TaskVars};
pub(crate) use store::{HostVars, VariableStore};

use callsheet_value::{Dict, Str, Value};

/// Gathers one name's definitions, from the strongest down.
struct Search<'a> {
    name: &'a Str,
    /// `hash_behaviour = merge`: a dictionary is filled in from the weaker ones.
    merge: bool,
    found: Option<Value>,
}

/// `None` once the search is over, so that `?` leaves the weaker layers unread.
type KeepSearching = Option<()>;

impl Search<'_> {
    fn offer(&mut self, value: Option<&Value>) -> KeepSearching {
        let Some(value) = value else { return Some(()) };
        match (&self.found, value) {
            (None, _) => self.found = Some(value.clone()),
            (Some(Value::Dict(strong)), Value::Dict(weak)) => self.found = Some(weak.merged(strong, true).into()),
            _ => return None,
        }
        (self.merge && matches!(value, Value::Dict(_))).then_some(())
    }

    fn layer(&mut self, layer: &Dict) -> KeepSearching {
        if layer.is_empty() { Some(()) } else { self.offer(layer.get_text(self.name)) }
    }

    fn layers<'d>(&mut self, layers: impl IntoIterator<Item = &'d Dict>) -> KeepSearching {
        layers.into_iter().try_for_each(|layer| self.layer(layer))
    }
}

/// The distinct names in some layers, in order of first appearance.
fn names_in<'d>(layers: impl Iterator<Item = &'d Dict>, computed: &[&str]) -> Vec<Str> {
    let mut seen = foldhash::HashSet::default();
    let stored = layers.flat_map(Dict::keys).filter_map(Value::as_text).cloned();
    stored.chain(computed.iter().map(|name| Str::from(*name))).filter(|name| seen.insert(name.clone())).collect()
}
