//! A failed task, with the keys that playbooks read from one.

use std::fmt::Display;

use callsheet_protocol::Declined;

use crate::{Json, Map};

pub(crate) type Result<T> = std::result::Result<T, Failure>;

#[derive(Debug)]
pub(crate) struct Failure(Box<Map>, Option<Declined>);

impl Failure {
    pub fn new(message: impl Into<String>) -> Self {
        Self(Box::default(), None).with("changed", false).with("failed", true).with("msg", message.into())
    }

    /// Asks the controller to hand the task to Python. `what` completes "Python is needed for ...".
    ///
    /// After the first effect, the runner makes it a plain failure.
    pub fn unsupported(what: impl Display) -> Self {
        let failure = Self::new(format!("callsheet has no native support for {what}"));
        Self(failure.0, Some(Declined::Unsupported(what.to_string())))
    }

    pub fn decline(why: Declined) -> Self {
        Self(Self::new(why.to_string()).0, Some(why))
    }

    pub fn declined(&self) -> Option<&Declined> {
        self.1.as_ref()
    }

    pub fn with(mut self, key: &str, value: impl Into<Json>) -> Self {
        self.0.insert(key.to_owned(), value.into());
        self
    }

    /// Adds the keys of a result that it does not have yet.
    pub fn over(mut self, result: &Map) -> Self {
        for (key, value) in result {
            self.0.entry(key).or_insert_with(|| value.clone());
        }
        self
    }

    pub fn message(&self) -> &str {
        self.0.get("msg").and_then(Json::as_str).unwrap_or_default()
    }

    pub fn into_result(self) -> Map {
        *self.0
    }
}

/// Words an error as Python does, since playbooks match on that.
pub(crate) fn reason(error: &dyn Display) -> String {
    let text = error.to_string();
    match text.strip_suffix(')').and_then(|text| text.rsplit_once(" (os error ")) {
        Some((words, number)) => format!("[Errno {number}] {words}"),
        None => text,
    }
}

pub(crate) trait Context<T> {
    fn context(self, doing: impl Display) -> Result<T>;

    /// Fails as "Could not `verb` `path`".
    fn at(self, verb: &str, path: &std::path::Path) -> Result<T>
    where
        Self: Sized,
    {
        self.context(format_args!("Could not {verb} {}", callsheet_bytes::from_os(path)))
    }
}

impl<T, E: Display> Context<T> for std::result::Result<T, E> {
    fn context(self, doing: impl Display) -> Result<T> {
        self.map_err(|error| Failure::new(format!("{doing}: {}", reason(&error))))
    }
}

/// Returns a failure: `bail!("text {x}")`, or `bail!("text {x}"; "rc" => 257)` with further keys.
macro_rules! bail {
    ($($part:expr),+ $(; $($key:literal => $value:expr),+)?) => {
        return Err($crate::failure::Failure::new(format!($($part),+))$($(.with($key, $value))+)?)
    };
}
pub(crate) use bail;

/// Hands the task to Ansible's own module: `fall_back!("signed {what}")`. See [`Failure::unsupported`].
macro_rules! fall_back {
    ($($part:expr),+) => {
        return Err($crate::failure::Failure::unsupported(format!($($part),+)))
    };
}
pub(crate) use fall_back;
