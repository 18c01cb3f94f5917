//! The files of the journal, and the keys that seal them. Nothing here knows what a task is.

mod dir;
mod header;
mod keys;
mod log;
mod seal;

pub use dir::new_run_id;
pub use dir::{Dir, Run, State};
pub(crate) use dir::{damaged, unusable};
pub(crate) use header::{Header, Origin};
pub use header::{Subject, project_root};
pub use keys::KeySources;
pub(crate) use keys::{Locked, Purpose};
pub(crate) use log::{Contents, Frames, Log, Totals};
pub(crate) use seal::Cipher;
