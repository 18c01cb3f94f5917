//! The file to which entries are appended at once. A write that has returned outlives a SIGKILL, and costs far less
//! than a transaction. The run holds a lock on the file, by which others know that it is alive.

use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;

use callsheet_source::Diagnostic;
use parking_lot::Mutex;

use crate::entries::Entry;
use crate::folder::{Folder, unusable};

pub(crate) struct Spool {
    file: File,
    pub path: PathBuf,
    /// How many bytes were written, or why no more can be.
    length: Mutex<Result<u64, Diagnostic>>,
}

impl Spool {
    /// Gives the new run's name too.
    pub fn create(folder: &Folder, started: i64, opening: &[Entry]) -> Result<(String, Self), Diagnostic> {
        folder.make()?;
        let mut lines = Vec::new();
        opening.iter().for_each(|entry| entry.write_to(&mut lines));
        let mut moment = started;
        loop {
            let time = jiff::Timestamp::from_millisecond(moment).unwrap_or_default();
            let id = time.strftime("%Y%m%d-%H%M%S-%3f").to_string();
            moment += 1;
            match Self::publish(folder, &id, &lines) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                Err(error) => return Err(unusable(&folder.spool(&id), &error)),
                Ok(file) => {
                    let spool = Self { file, path: folder.spool(&id), length: Mutex::new(Ok(lines.len() as u64)) };
                    return Ok((id, spool));
                }
            }
        }
    }

    /// The spool appears locked and with all its opening, or not at all.
    fn publish(folder: &Folder, id: &str, lines: &[u8]) -> io::Result<File> {
        let draft = folder.draft(id);
        let mut file = OpenOptions::new().read(true).append(true).create_new(true).mode(0o600).open(&draft)?;
        // A file system without locks only hides that the run is alive.
        let _ = file.try_lock();
        let published = match folder.spool(id).exists() || folder.database(id).exists() {
            true => Err(ErrorKind::AlreadyExists.into()),
            false => file.write_all(lines).and_then(|()| std::fs::rename(&draft, folder.spool(id))),
        };
        published.inspect_err(|_| drop(std::fs::remove_file(&draft)))?;
        Ok(file)
    }

    pub fn append(&self, entry: &Entry) {
        let mut line = Vec::with_capacity(256);
        entry.write_to(&mut line);
        let mut length = self.length.lock();
        let Ok(before) = *length else { return };
        *length = (&self.file).write_all(&line).map(|()| before + line.len() as u64).map_err(|error| {
            // Resuming from a record with gaps would repeat commands.
            let _ = std::fs::remove_file(&self.path);
            unusable(&self.path, &error)
        });
    }

    /// The whole lines from this offset on.
    pub fn read_from(&self, offset: u64) -> Result<Vec<u8>, Diagnostic> {
        let length = self.length.lock().clone()?;
        let mut lines = vec![0; (length - offset) as usize];
        self.file.read_exact_at(&mut lines, offset).map_err(|error| unusable(&self.path, &error))?;
        Ok(lines)
    }
}
