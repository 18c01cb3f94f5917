//! Files that were read, and positions in them.

use std::fmt;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::RwLock;

/// Text that spans point into. It is kept for the life of the process, so a span is three integers.
#[derive(Debug)]
pub struct Source {
    /// The file, or a name in angle brackets such as `<command line>`.
    pub path: PathBuf,
    /// `None` when the text is secret and no error may quote it.
    pub text: Option<Arc<str>>,
}

static SOURCES: RwLock<Vec<Arc<Source>>> = RwLock::new(Vec::new());

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SourceId(NonZeroU32);

impl SourceId {
    pub fn register(path: impl Into<PathBuf>, text: Option<Arc<str>>) -> Self {
        let mut sources = SOURCES.write();
        let id = NonZeroU32::MIN.saturating_add(sources.len() as u32);
        sources.push(Arc::new(Source { path: path.into(), text }));
        Self(id)
    }

    pub fn get(self) -> Arc<Source> {
        SOURCES.read()[self.0.get() as usize - 1].clone()
    }

    pub fn at(self, line: u32, column: u32) -> Span {
        Span { source: self, line, column }
    }
}

/// A position. Lines and columns count characters from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Span {
    pub source: SourceId,
    pub line: u32,
    pub column: u32,
}

impl Span {
    pub fn path(self) -> PathBuf {
        self.source.get().path.clone()
    }

    /// The whole line, unless the source is secret.
    pub fn line_text(self) -> Option<String> {
        let source = self.source.get();
        let line = source.text.as_ref()?.lines().nth(self.line.checked_sub(1)? as usize)?;
        Some(line.to_owned())
    }
}

/// `path:line`, relative to the current directory where the file is under it.
impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.path();
        let here = std::env::current_dir().unwrap_or_default();
        write!(f, "{}:{}", path.strip_prefix(here).unwrap_or(&path).display(), self.line)
    }
}
