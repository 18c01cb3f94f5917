//! Shares a template's result among the hosts for which it would read the same things.
//!
//! Each template has a decision tree: at each node a read to make, and below it a branch for each
//! value that the read has given. What was read of other hosts is checked for the whole tree first.
//!
//! Why a shared result is right: a render is a deterministic function of what it reads, and which name it reads next
//! depends only on what it has read so far. If another scope gives the same value at each read on a path, a render
//! there would follow that path to that result. Every other input is ruled out:
//! - A clock, a file, a lookup or an impure plugin calls `reads_outside`, and the renders in progress are not kept.
//! - A write to a name that was read under `hostvars`, or a change to the inventory, empties the tree.
//! - A new filter or test empties every tree.

mod in_flight;
mod writes;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use callsheet_value::{Holds, Str, Value};
use xxhash_rust::xxh3::xxh3_128;

pub(crate) use in_flight::Claim;
use in_flight::InFlight;
pub(crate) use writes::{HostvarsDeps, Writes};

use crate::compile::Compiled;
use crate::render::Purpose;
use crate::{Result, Scope, render_stack, views};

/// A template that has had so many results, and few of them wanted twice, is taken to differ by host.
const MAX_UNSHARED_RESULTS: usize = 64;
/// Even then, a small result that took this long is kept.
const MIN_TIME_TO_KEEP: Duration = Duration::from_millis(1);
const NODE_BYTES: usize = 96;

#[derive(Clone, PartialEq)]
pub(crate) enum Read {
    Stored(Str),
    Rendered(Str),
    Names,
}

/// What one render read.
#[derive(Default)]
pub(crate) struct Record {
    /// In order, each with the fingerprint of what it gave.
    pub(crate) own: Vec<(Read, u128)>,
    pub(crate) hostvars: HostvarsDeps,
}

#[derive(Clone)]
enum Node {
    Read(Read),
    Result(Value),
    Claimed(Arc<InFlight>),
}

#[derive(Default)]
pub(crate) struct Tree {
    /// By a digest of the way there.
    nodes: foldhash::HashMap<u128, Node>,
    hostvars: HostvarsDeps,
    /// When the oldest scope that read `hostvars` was made.
    created_at: Option<u64>,
    hits: usize,
    results: usize,
    bytes: usize,
}

fn below(path: u128, read: &Read, fingerprint: u128) -> u128 {
    let read = match read {
        Read::Stored(name) => u128::from(name.text_hash()),
        Read::Rendered(text) => u128::from(text.text_hash()) << 64,
        Read::Names => 0,
    };
    xxh3_128([path, read, fingerprint].map(u128::to_le_bytes).as_flattened())
}

/// The shared result, or else what `render` gives.
pub(crate) fn recall_or(
    scope: &Scope,
    compiled: &Compiled,
    purpose: Purpose,
    render: impl FnOnce() -> Result<Value>,
) -> Result<Value> {
    let _entered = render_stack::enter(scope, std::ptr::from_ref(compiled) as usize)?;
    if !scope.templar().settings.memo {
        return render();
    }
    let root = (purpose as u128) << 2 | u128::from(scope.0.hosts.is_some()) << 1 | u128::from(scope.0.owner.is_some());
    if let Some(shared) = recall(scope, compiled, root) {
        return Ok(shared);
    }
    let started = Instant::now();
    let mut value = render()?;
    // A table drawn from every host is worth making plain, since a lazy part would tie it to this render.
    let drew_on_others =
        render_stack::with_current(|frame| frame.record.as_ref().is_some_and(|it| it.hostvars.inventory));
    if value.holds().any(Holds::OBJECT) && drew_on_others == Some(true) {
        value = render_stack::speculate(|| views::without_lazies(&value, 0)).unwrap_or(value);
    }
    if let Some(record) = render_stack::with_current(|frame| frame.record.take()).flatten()
        && !value.holds().any(Holds::OBJECT)
    {
        remember(scope, compiled, root, record, &value, started.elapsed());
    }
    Ok(value)
}

fn recall(scope: &Scope, compiled: &Compiled, mut path: u128) -> Option<Value> {
    loop {
        let mut tree = compiled.memo.lock();
        if !tree.suits(scope, tree.created_at) {
            tree.clear(scope);
        }
        if !tree.suits(scope, Some(scope.0.created_at)) {
            return None;
        }
        match tree.nodes.get(&path).cloned() {
            Some(Node::Result(value)) => {
                tree.hits += 1;
                if tree.hostvars.inventory {
                    render_stack::saw_hostvars(&tree.hostvars);
                }
                return Some(value);
            }
            Some(Node::Read(read)) => {
                drop(tree);
                path = below(path, &read, render_stack::replay(scope, &read)?);
            }
            Some(Node::Claimed(flight)) => {
                drop(tree);
                if flight.is_over() && matches!(compiled.memo.lock().nodes.get(&path), Some(Node::Claimed(_)))
                    || !flight.wait()
                {
                    return None;
                }
            }
            None if tree.differs_by_host() => return None,
            None => {
                let (flight, claim) = InFlight::start();
                tree.insert(scope, path, Node::Claimed(flight), 0);
                // A claim that leads to no result counts too, or there would be no end of them.
                tree.results += 1;
                render_stack::with_current(|frame| frame.claim = Some(claim));
                return None;
            }
        }
    }
}

fn remember(scope: &Scope, compiled: &Compiled, mut path: u128, record: Record, value: &Value, took: Duration) {
    let templar = scope.templar();
    let mut tree = compiled.memo.lock();
    let has_claim = render_stack::with_current(|frame| frame.claim.is_some()) == Some(true);
    let is_worth_it = has_claim
        || !tree.differs_by_host()
        || took >= MIN_TIME_TO_KEEP && value.as_str().is_none_or(|text| text.len() < 4096);
    if !is_worth_it || !templar.writes.is_unchanged(&record.hostvars, scope.0.created_at) {
        return;
    }
    if !tree.suits(scope, tree.created_at)
        || tree.created_at.is_some_and(|created_at| !templar.writes.is_unchanged(&record.hostvars, created_at))
    {
        tree.clear(scope);
    }
    if record.hostvars.inventory {
        tree.hostvars.include(&record.hostvars);
        tree.created_at =
            Some(tree.created_at.map_or(scope.0.created_at, |created_at| created_at.min(scope.0.created_at)));
    }
    for (read, fingerprint) in record.own {
        match tree.nodes.get(&path) {
            Some(Node::Read(known)) if *known == read => {}
            None | Some(Node::Claimed(_)) => tree.insert(scope, path, Node::Read(read.clone()), 0),
            Some(_) => return tree.clear(scope),
        }
        path = below(path, &read, fingerprint);
    }
    let bytes = weight(value);
    tree.insert(scope, path, Node::Result(value.clone()), bytes);
    drop(tree);
    if templar.remembered.load(Relaxed) > templar.settings.memo_bytes {
        templar.remembered.store(0, Relaxed);
        templar.compiled.forget_results();
    }
}

impl Tree {
    fn suits(&self, scope: &Scope, since: Option<u64>) -> bool {
        since.is_none_or(|since| scope.templar().writes.is_unchanged(&self.hostvars, since))
    }

    fn differs_by_host(&self) -> bool {
        self.results > MAX_UNSHARED_RESULTS && self.hits < self.results / 4
    }

    fn insert(&mut self, scope: &Scope, path: u128, node: Node, bytes: usize) {
        self.nodes.insert(path, node);
        self.bytes += NODE_BYTES + bytes;
        scope.templar().remembered.fetch_add(NODE_BYTES + bytes, Relaxed);
    }

    fn clear(&mut self, scope: &Scope) {
        let freed = std::mem::take(self).bytes;
        _ = scope.templar().remembered.fetch_update(Relaxed, Relaxed, |held| Some(held.saturating_sub(freed)));
    }
}

/// Roughly the bytes that keeping a result would cost. A part that something else holds costs none.
fn weight(value: &Value) -> usize {
    size_of::<Value>()
        + match value {
            Value::Str(text) => 64 + text.len(),
            Value::Bytes(bytes) => bytes.len(),
            Value::List(items) | Value::Tuple(items) if !items.is_shared() => items.iter().map(weight).sum(),
            Value::Dict(dict) if !dict.is_shared() => {
                128 + dict.iter().map(|(key, value)| weight(key) + weight(value)).sum::<usize>()
            }
            _ => 0,
        }
}
