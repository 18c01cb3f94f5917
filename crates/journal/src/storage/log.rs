//! A file that only grows, and whose reader can tell whether any of it is missing.
//!
//! ```text
//! file    = MAGIC frame* trailer
//! frame   = crc32 clear_length sealed_length clear sealed
//! trailer = crc32 offset totals
//! ```
//!
//! Numbers are little-endian: `offset` has 8 bytes and the others 4. A checksum covers the rest of its frame or
//! trailer. The first frame is the run's [`Header`] as JSON, with the wrapped keys as its sealed part.
//!
//! One write adds frames over the old trailer, and a new trailer after them. So a file that was cut anywhere, even
//! between two frames, has none. A write that has returned outlives a SIGKILL.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use callsheet_source::Diagnostic;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{Header, damaged, unusable};

const MAGIC: &[u8] = b"callsheet journal 2\n";
const MAGIC_OF_ANY_VERSION: &[u8] = b"callsheet journal ";
const FRAME_HEAD_BYTES: usize = 12;
const TRAILER_BYTES: usize = 36;

/// What the list of runs shows. It is in the trailer, where it can be read without the rest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Totals {
    pub exit_code: Option<u8>,
    pub milliseconds: u32,
    pub hosts: u32,
    pub changed_hosts: u32,
    pub failed_hosts: u32,
}

/// Frames that are to be appended together.
pub(crate) struct Frames {
    bytes: Vec<u8>,
    keeps_sealed: bool,
}

impl Frames {
    /// `wrapped_keys` is empty if there is no key. Sealed parts are then left out, since nobody could open them.
    pub fn opening(header: &Header, wrapped_keys: &[u8]) -> Self {
        let mut frames = Self { bytes: MAGIC.to_vec(), keeps_sealed: !wrapped_keys.is_empty() };
        frames.push_bytes(&serde_json::to_vec(header).expect("a header has only strings for keys"), wrapped_keys);
        frames
    }

    pub fn push(&mut self, clear: &impl Serialize, sealed: &[u8]) {
        self.push_bytes(&postcard::to_stdvec(clear).expect("entries have lengths that are known"), sealed);
    }

    fn push_bytes(&mut self, clear: &[u8], sealed: &[u8]) {
        let sealed = if self.keeps_sealed { sealed } else { &[] };
        let start = self.bytes.len();
        self.bytes.reserve(FRAME_HEAD_BYTES + clear.len() + sealed.len() + TRAILER_BYTES);
        self.bytes.extend([0, clear.len() as u32, sealed.len() as u32].map(u32::to_le_bytes).as_flattened());
        self.bytes.extend_from_slice(clear);
        self.bytes.extend_from_slice(sealed);
        sign(&mut self.bytes[start..]);
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    fn with_trailer(mut self, offset: u64, totals: Totals) -> Vec<u8> {
        let mut trailer = [0; TRAILER_BYTES];
        trailer[4..12].copy_from_slice(&(offset + self.bytes.len() as u64).to_le_bytes());
        postcard::to_slice(&totals, &mut trailer[12..]).expect("totals take at most 22 bytes");
        sign(&mut trailer);
        self.bytes.extend(trailer);
        self.bytes
    }
}

fn sign(part: &mut [u8]) {
    let checksum = crc32fast::hash(&part[4..]);
    part[..4].copy_from_slice(&checksum.to_le_bytes());
}

fn is_signed(part: &[u8]) -> bool {
    part[..4] == crc32fast::hash(&part[4..]).to_le_bytes()
}

fn frame_lengths(head: &[u8]) -> Option<(usize, usize)> {
    let length = |at: usize| Some(u32::from_le_bytes(*head.get(at..)?.first_chunk()?) as usize);
    Some((length(4)?, length(8)?))
}

/// The clear and the sealed part of the frame that `bytes` start with, which is then taken off.
fn take_frame<'a>(bytes: &mut &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    let (clear, sealed) = frame_lengths(bytes)?;
    let (frame, rest) = bytes.split_at_checked(FRAME_HEAD_BYTES + clear + sealed)?;
    is_signed(frame).then(|| {
        *bytes = rest;
        frame[FRAME_HEAD_BYTES..].split_at(clear)
    })
}

fn read_trailer(trailer: &[u8], offset: u64) -> Option<Totals> {
    let is_sound = trailer.len() == TRAILER_BYTES && is_signed(trailer) && trailer[4..12] == offset.to_le_bytes();
    is_sound.then(|| postcard::from_bytes(&trailer[12..]).ok()).flatten()
}

/// The writing end. It holds a lock on the file, by which others know that the run is alive.
pub(crate) struct Log {
    file: File,
    path: PathBuf,
    keeps_sealed: bool,
    /// Where the trailer starts, or why no more can be written.
    end: Mutex<Result<u64, Diagnostic>>,
}

impl Log {
    /// The file appears locked and with all of `opening`, or not at all. It fails if `path` exists.
    pub fn create(path: &Path, draft: &Path, opening: Frames) -> io::Result<Self> {
        let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(draft)?;
        // A file system without locks only hides that the run is alive.
        let _ = file.try_lock();
        let (end, keeps_sealed) = (opening.bytes.len() as u64, opening.keeps_sealed);
        let published = match path.exists() {
            true => Err(io::ErrorKind::AlreadyExists.into()),
            false => {
                file.write_all(&opening.with_trailer(0, Totals::default())).and_then(|()| std::fs::rename(draft, path))
            }
        };
        published.inspect_err(|_| drop(std::fs::remove_file(draft)))?;
        Ok(Self { file, path: path.to_owned(), keeps_sealed, end: Mutex::new(Ok(end)) })
    }

    /// Makes what is written so far, and the file's name, outlive a power cut, where the file system can.
    pub fn sync(&self) {
        let _ = self.file.sync_all().and_then(|()| File::open(self.path.with_file_name("."))?.sync_all());
    }

    pub fn frames(&self) -> Frames {
        Frames { bytes: Vec::new(), keeps_sealed: self.keeps_sealed }
    }

    /// After a failure nothing more is written, and [`Self::status`] says why.
    pub fn append(&self, frames: Frames, totals: Totals) {
        let mut end = self.end.lock();
        let Ok(offset) = *end else { return };
        let length = frames.bytes.len() as u64;
        let written = self.file.write_all_at(&frames.with_trailer(offset, totals), offset);
        *end = written.map(|()| offset + length).map_err(|error| {
            // The run goes on unrecorded, so the file must not look whole.
            let _ = self.file.set_len(offset).or_else(|_| std::fs::remove_file(&self.path));
            unusable(&self.path, &error)
        });
    }

    pub fn status(&self) -> Result<(), Diagnostic> {
        self.end.lock().clone().map(drop)
    }
}

/// A log as it was read: its frames up to the first that is damaged.
pub(crate) struct Contents {
    pub header: Header,
    pub wrapped_keys: Vec<u8>,
    /// `None` if the file is cut or damaged.
    pub totals: Option<Totals>,
    path: PathBuf,
    frames: Vec<u8>,
}

impl Contents {
    /// The header and the totals, without the frames between them.
    pub fn read_ends(path: &Path) -> Result<Self, Diagnostic> {
        let read = || {
            let (file, mut start) = (File::open(path)?, Vec::new());
            (&file).take((MAGIC.len() + FRAME_HEAD_BYTES) as u64).read_to_end(&mut start)?;
            let (clear, sealed) = start.get(MAGIC.len()..).and_then(frame_lengths).unwrap_or_default();
            (&file).take((clear + sealed) as u64).read_to_end(&mut start)?;
            let (offset, mut trailer) =
                (file.metadata()?.len().saturating_sub(TRAILER_BYTES as u64), [0; TRAILER_BYTES]);
            Ok((start, file.read_exact_at(&mut trailer, offset).ok().and_then(|()| read_trailer(&trailer, offset))))
        };
        let (start, totals) = read().map_err(|error| unusable(path, &error))?;
        Ok(Self { totals, ..Self::parse(path, start)? })
    }

    pub fn read(path: &Path) -> Result<Self, Diagnostic> {
        Self::parse(path, std::fs::read(path).map_err(|error| unusable(path, &error))?)
    }

    fn parse(path: &Path, mut bytes: Vec<u8>) -> Result<Self, Diagnostic> {
        let Some(mut rest) = bytes.strip_prefix(MAGIC) else {
            return Err(match bytes.starts_with(MAGIC_OF_ANY_VERSION) {
                true => damaged(path, "it is in a later format").hint("use the callsheet that wrote it"),
                false => damaged(path, "it is damaged"),
            });
        };
        let opening = take_frame(&mut rest).and_then(|(json, keys)| Some((serde_json::from_slice(json).ok()?, keys)));
        let (header, wrapped_keys) = opening.ok_or_else(|| damaged(path, "it is damaged"))?;
        let (wrapped_keys, start) = (wrapped_keys.to_vec(), bytes.len() - rest.len());
        let totals = loop {
            let totals = read_trailer(rest, (bytes.len() - rest.len()) as u64);
            if totals.is_some() || take_frame(&mut rest).is_none() {
                break totals;
            }
        };
        bytes.truncate(bytes.len() - rest.len());
        bytes.drain(..start);
        Ok(Self { header, wrapped_keys, totals, path: path.to_owned(), frames: bytes })
    }

    fn raw_frames(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let mut rest = self.frames.as_slice();
        std::iter::from_fn(move || take_frame(&mut rest))
    }

    /// Each frame's entry, with its sealed part.
    pub fn entries<'a, T: Deserialize<'a>>(&'a self) -> impl Iterator<Item = Result<(T, &'a [u8]), Diagnostic>> {
        self.raw_frames().map(|(clear, sealed)| {
            Ok((postcard::from_bytes(clear).map_err(|_| damaged(&self.path, "it is damaged"))?, sealed))
        })
    }

    /// Replaces the file by one with no keys and no sealed parts. One that was cut stays without a trailer.
    pub fn drop_sealed_parts(&self, draft: &Path) -> io::Result<()> {
        let mut frames = Frames::opening(&self.header, &[]);
        self.raw_frames().for_each(|(clear, _)| frames.push_bytes(clear, &[]));
        let bytes = match self.totals {
            Some(totals) => frames.with_trailer(0, totals),
            None => frames.bytes,
        };
        let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(draft)?;
        let replaced = file.write_all(&bytes).and_then(|()| std::fs::rename(draft, &self.path));
        replaced.inspect_err(|_| drop(std::fs::remove_file(draft)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(dir: &Path) -> PathBuf {
        let path = dir.join("log");
        let log = Log::create(&path, &dir.join("draft"), Frames::opening(&Header::default(), b"keys")).unwrap();
        for number in 1..=3u32 {
            let mut frames = log.frames();
            frames.push(&number, b"sealed");
            log.append(frames, Totals { hosts: number, ..Totals::default() });
        }
        path
    }

    fn numbers(contents: &Contents) -> Vec<u32> {
        contents.entries().map(|entry| entry.unwrap().0).collect()
    }

    #[test]
    fn every_cut_and_every_altered_byte_is_noticed() {
        let dir = tempfile::tempdir().unwrap();
        let path = written(dir.path());
        let whole = std::fs::read(&path).unwrap();
        assert_eq!(numbers(&Contents::read(&path).unwrap()), [1, 2, 3]);
        assert_eq!(Contents::read_ends(&path).unwrap().totals.unwrap().hosts, 3);
        for at in 0..whole.len() {
            let (mut altered, mut shortened) = (whole.clone(), whole.clone());
            altered[at] ^= 1;
            shortened.drain(at..whole.len().min(at + FRAME_HEAD_BYTES + 7));
            for bytes in [whole[..at].to_vec(), altered, shortened] {
                if let Ok(contents) = Contents::parse(&path, bytes) {
                    assert_eq!(contents.totals, None, "at {at}");
                }
            }
        }
    }

    #[test]
    fn dropping_the_sealed_parts_keeps_the_rest() {
        let dir = tempfile::tempdir().unwrap();
        let path = written(dir.path());
        Contents::read(&path).unwrap().drop_sealed_parts(&dir.path().join("draft")).unwrap();
        let contents = Contents::read(&path).unwrap();
        assert_eq!((numbers(&contents), contents.totals.unwrap().hosts), (vec![1, 2, 3], 3));
        assert!(contents.wrapped_keys.is_empty() && contents.raw_frames().all(|(_, sealed)| sealed.is_empty()));
    }
}
