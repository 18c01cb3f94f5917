//! Finds secrets in text that is stored or rendered whole. It is stricter than the masking of events.

use std::ops::Range;
use std::sync::Arc;

use callsheet_value::{Holds, Value};
use callsheet_vault::Keyring;
use foldhash::HashSet;
use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use crate::finder::{self, Finder};

const MASK: &str = "********";
/// A shorter secret counts only as a whole word.
const LONG: usize = 8;
/// A shorter one counts only as a whole value.
const SHORT: usize = finder::SHORTEST;

pub struct Secrets {
    keyring: Arc<Keyring>,
    known: RwLock<Known>,
}

#[derive(Default)]
struct Known {
    texts: Finder,
    /// Of the values that were taken apart, so that a table which every host holds is walked once.
    walked: HashSet<u128>,
    /// How many of the keyring's secrets are in `texts`.
    taken: usize,
}

impl Known {
    fn add(&mut self, secret: &str) {
        // A result may hold a secret whole, or line by line.
        let lines = secret.lines().map(str::trim).filter(|line| line.len() >= LONG);
        lines.chain([secret.trim()]).filter(|text| !text.is_empty()).for_each(|text| self.texts.add(text));
    }

    fn add_all(&mut self, value: &Value) {
        if value.fingerprint().is_some_and(|print| !self.walked.insert(print)) {
            return;
        }
        match value {
            // What a `no_log` task printed may be as plain as "0".
            Value::Str(text) if text.len() >= SHORT => self.add(text),
            Value::Dict(dict) => dict.values().for_each(|member| self.add_all(member)),
            other => other.as_list().into_iter().flatten().for_each(|member| self.add_all(member)),
        }
    }

    fn found<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = Range<usize>> + 'a {
        let is_edge =
            |at: Option<usize>| at.and_then(|at| text.get(at)).is_none_or(|byte| !byte.is_ascii_alphanumeric());
        self.texts
            .find(text)
            .filter(move |it| it.len() >= LONG || is_edge(it.start.checked_sub(1)) && is_edge(Some(it.end)))
    }

    fn is_in(&self, value: &Value) -> bool {
        match value {
            Value::Str(text) => self.texts.has(text.trim()) || self.found(text.as_bytes()).next().is_some(),
            Value::Bytes(bytes) => self.found(bytes).next().is_some(),
            Value::Int(number) => number.unsigned_abs() >= 1000 && self.texts.has(&number.to_string()),
            Value::Dict(dict) => dict.iter().any(|(key, member)| self.is_in(key) || self.is_in(member)),
            other => other.as_list().into_iter().flatten().any(|member| self.is_in(member)),
        }
    }
}

impl Secrets {
    pub fn new(keyring: Arc<Keyring>) -> Self {
        let mut known = Known::default();
        keyring.keys().iter().for_each(|key| known.add(&String::from_utf8_lossy(key.password())));
        Self { keyring, known: RwLock::new(known) }
    }

    pub fn add(&self, value: &Value) {
        if value.fingerprint().is_none_or(|print| !self.known.read().walked.contains(&print)) {
            self.known.write().add_all(value);
        }
    }

    fn current(&self) -> RwLockReadGuard<'_, Known> {
        let known = self.known.read();
        if self.keyring.secrets_after(known.taken).is_empty() {
            return known;
        }
        drop(known);
        let mut known = self.known.write();
        let new = self.keyring.secrets_after(known.taken);
        known.taken += new.len();
        new.iter().for_each(|secret| known.add(secret));
        RwLockWriteGuard::downgrade(known)
    }

    pub fn are_in(&self, value: &Value) -> bool {
        let known = self.current();
        value.holds().any(Holds::SECRET | Holds::VAULTED) || !known.texts.is_empty() && known.is_in(value)
    }

    pub fn are_in_bytes(&self, bytes: &[u8]) -> bool {
        let known = self.current();
        let is_whole = || bytes.len() < LONG && known.texts.has(String::from_utf8_lossy(bytes).trim());
        !known.texts.is_empty() && (is_whole() || known.found(bytes).next().is_some())
    }

    /// Text that is a secret as a whole may be too short to be found within other text.
    pub fn masked_value(&self, value: &Value) -> Value {
        match value {
            _ if !self.are_in(value) => value.clone(),
            Value::Dict(_) | Value::List(_) | Value::Tuple(_) => {
                value.try_map(|member| Ok::<_, ()>(Some(self.masked_value(member)))).unwrap_or_default()
            }
            Value::Str(text) => {
                Some(self.masked(text)).filter(|masked| **masked != **text).map_or(MASK.into(), Value::from)
            }
            _ => MASK.into(),
        }
    }

    pub fn masked(&self, text: &str) -> String {
        finder::masked(text, self.current().found(text.as_bytes()), MASK)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_secret_is_found_as_a_word_and_a_long_one_anywhere() {
        let secrets = Secrets::new(Arc::default());
        secrets.add(&Value::list(["pass", "longer-secret", "secret-tail", "0"]));
        assert_eq!(secrets.masked("pass passes xlonger-secret-tails 0"), "******** passes x********s 0");
        assert!(secrets.are_in(&Value::list(["-p pass"])) && !secrets.are_in(&"compass".into()));
    }
}
