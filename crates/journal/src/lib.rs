//! The record of a run, from which it can be resumed or reported.
//!
//! Each run has a SQLite file, which a thread of its own fills in batches. What a resume needs cannot wait for a batch,
//! so it is first appended to a spool beside that file. The spool is removed once the database holds all of it.

mod database;
mod digest;
mod entries;
mod folder;
mod history;
mod page;
mod recorder;
mod replay;
mod spool;
mod timeline;
mod writer;

use std::sync::Arc;

use callsheet_engine::Recorder;
use callsheet_report::Secrets;
use callsheet_source::Diagnostic;
use callsheet_yaml::vault::Keyring;

pub use crate::entries::Subject;
pub use crate::folder::{Folder, Run, State};
pub use crate::history::{Doubt, History, Reason, Word};
pub use crate::page::Report;
pub use crate::replay::Replayed;
pub use crate::timeline::Timeline;

use crate::digest::Digests;
use crate::entries::{Entry, Header};
use crate::recorder::Keeper;

use crate::spool::Spool;
use crate::writer::Writer;

/// Of the database's tables and of the entries alike.
const VERSION: u32 = 1;

/// The journal of the run that is under way.
pub struct Journal {
    id: String,
    keeper: Arc<Keeper>,
    writer: Writer,
}

impl Journal {
    /// With a `history`, its results are replayed. `keep` is how many runs the folder may hold.
    pub fn start(
        folder: &Folder,
        subject: Subject,
        keyring: Arc<Keyring>,
        history: Option<History>,
        keep: usize,
        timeline: &Timeline,
    ) -> Result<Self, Diagnostic> {
        let digests = match &history {
            Some(history) => Digests::again(&history.header, history.key_check.as_deref(), &keyring)?,
            None => Digests::new(&keyring)?,
        };
        let header = Header {
            version: VERSION,
            started: jiff::Timestamp::now().as_millisecond(),
            subject,
            resumes: history.as_ref().map(|history| history.id.clone()),
            salt: digests.salt.clone(),
        };
        // What is still to be replayed is carried over first, in case this run is killed too.
        let mut opening = vec![Entry::Run(header.clone())];
        opening.extend(history.iter().flat_map(History::entries));
        let (id, spool) = Spool::create(folder, header.started, &opening)?;
        let (spool, secrets) = (Arc::new(spool), Arc::new(Secrets::new(keyring)));
        let writer = Writer::start(folder.clone(), id.clone(), header, keep, spool.clone(), secrets.clone(), timeline)?;
        Ok(Self { id, keeper: Arc::new(Keeper::new(spool, secrets, digests, history)), writer })
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn recorder(&self) -> Arc<dyn Recorder> {
        self.keeper.clone()
    }

    pub fn replayed(&self) -> Replayed {
        self.keeper.replayed()
    }

    /// Begins to write out the rest.
    pub fn end(&self, exit_code: u8) {
        self.writer.end(exit_code);
    }

    /// Waits for that.
    pub fn close(self) -> Result<(), Diagnostic> {
        self.writer.join()
    }
}
