//! When other hosts' variables last changed. Time is a count of writes.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use callsheet_value::Str;
use parking_lot::RwLock;

/// What a render read under `hostvars`. It goes by name, so checking it costs nothing for each host.
#[derive(Clone, Default)]
pub(crate) struct HostvarsDeps {
    /// Whether it read anything there, if only which hosts exist.
    pub(crate) inventory: bool,
    every_name: bool,
    names: foldhash::HashSet<Str>,
}

impl HostvarsDeps {
    /// `None` stands for all names.
    pub(crate) fn add(&mut self, name: Option<&Str>) {
        self.inventory = true;
        match name {
            Some(name) if self.names.contains(name) => {}
            Some(name) => _ = self.names.insert(name.clone()),
            None => self.every_name = true,
        }
    }

    pub(crate) fn include(&mut self, other: &Self) {
        self.inventory |= other.inventory;
        self.every_name |= other.every_name;
        other.names.iter().for_each(|name| self.add(Some(name)));
    }
}

#[derive(Default)]
pub(crate) struct Writes {
    clock: AtomicU64,
    log: RwLock<Log>,
}

#[derive(Default)]
struct Log {
    epoch: u64,
    by_name: foldhash::HashMap<String, u64>,
}

impl Writes {
    pub(crate) fn now(&self) -> u64 {
        self.clock.load(SeqCst)
    }

    pub(crate) fn wrote(&self, name: &str) {
        let mut log = self.log.write();
        let time = self.clock.fetch_add(1, SeqCst) + 1;
        match log.by_name.get_mut(name) {
            Some(last) => *last = time,
            None => _ = log.by_name.insert(name.into(), time),
        }
    }

    pub(crate) fn new_epoch(&self) {
        let mut log = self.log.write();
        log.epoch = self.clock.fetch_add(1, SeqCst) + 1;
    }

    pub(crate) fn is_unchanged(&self, read: &HostvarsDeps, since: u64) -> bool {
        if !read.inventory || self.now() <= since {
            return true;
        }
        let log = self.log.read();
        let is_old = |name: &Str| log.by_name.get(name.as_str()).is_none_or(|time| *time <= since);
        !read.every_name && log.epoch <= since && read.names.iter().all(is_old)
    }
}
