//! A Python module with its `module_utils`. Making one takes a second, so it is kept for as long as nothing changes
//! that it was, or could have been, made from.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use callsheet_search::Plugin;
use callsheet_templar::Error;
use callsheet_value::{Value, dict};
use serde::{Deserialize, Serialize};
use sha1::{Digest, Sha1};

use crate::Python;
use crate::codec::Codec;
use crate::process::SOURCES;
use crate::worker::no_questions;

/// A file that changed so lately might change again under the same time.
const SETTLING: Duration = Duration::from_secs(2);
const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);

/// Stored as a line of JSON and then the zip. The name covers the bridge's source, so no other version reads it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Archive {
    /// The name to import.
    pub module: String,
    pub base: String,
    /// Of the ansible-core that made it.
    pub version: String,
    /// Files, and directories with all that is in them.
    trees: Vec<PathBuf>,
    /// Directories of which only the names in them count.
    listings: Vec<PathBuf>,
    fingerprint: String,
    #[serde(skip)]
    pub zip: Vec<u8>,
}

impl Python {
    /// Whether it is still good is judged only when it is used, since a task before that may change its sources.
    pub(crate) fn has_kept_archive(&self, plugin: &Plugin, source: &[u8]) -> bool {
        self.place_of(plugin, source).is_some_and(|place| place.exists())
    }

    pub(crate) fn archive(&self, plugin: &Plugin, source: &[u8]) -> Result<Archive, Error> {
        let (place, begun) = (self.place_of(plugin, source), SystemTime::now());
        if let Some(kept) = place.as_deref().and_then(Archive::read) {
            return Ok(kept);
        }
        tracing::debug!(module = plugin.name, "packing a module");
        let why = format!("the module `{}`", plugin.name);
        let arguments = dict! { "name" => plugin.name.as_str(), "path" => callsheet_bytes::from_os(&plugin.file) };
        let built = self.ask(&why, "payloads.build", arguments, &Codec::default(), &no_questions)?;
        let field = |key| built.as_dict().and_then(|built| built.get(key)).cloned().unwrap_or_default();
        let paths = |key| field(key).as_list().unwrap_or_default().iter().map(|path| path.to_text().into()).collect();
        let Value::Bytes(zip) = field("archive") else { return Err(Error::new(format!("{why} could not be packed"))) };
        let mut archive = Archive {
            module: field("module").to_text(),
            base: field("base").to_text(),
            version: self.zygote(&why)?.version.clone(),
            trees: paths("trees"),
            listings: paths("listings"),
            fingerprint: String::new(),
            zip: zip.to_vec(),
        };
        archive.trees.extend([&*plugin.file].into_iter().chain(self.config.file()).map(Path::to_owned));
        let last_change;
        (archive.fingerprint, last_change) = archive.survey();
        // A wrapper, such as pyenv's, may start another Python next time.
        let started = callsheet_config::python(&self.config).and_then(|python| python.canonicalize().ok());
        let is_direct = started.is_some_and(|python| python == Path::new(&field("python").to_text()));
        if let Some(place) = place.filter(|_| is_direct && last_change + SETTLING < begun) {
            // Without it, the next run packs the module again.
            let _ = archive.write(&place);
        }
        Ok(archive)
    }

    /// The name covers all that decides where files are looked for.
    fn place_of(&self, plugin: &Plugin, source: &[u8]) -> Option<PathBuf> {
        let environment = self.config.environment();
        let tells = |name: &str| name.starts_with("ANSIBLE_") || name.starts_with("PYTHON");
        let mut settings: Vec<_> = environment.variables.iter().filter(|(name, _)| tells(name)).collect();
        settings.sort();
        let dirs = [self.catalog.dirs("module_utils"), self.catalog.collection_roots()];
        let python = callsheet_config::python(&self.config).filter(|_| self.shortcuts)?;
        let inputs = (python, &plugin.name, &plugin.file, self.config.file(), settings, dirs, SOURCES);
        let name = Sha1::new().chain_update(format!("{inputs:?}")).chain_update(source).finalize();
        Some(environment.cache_dir()?.join("packed").join(hex::encode(name)))
    }
}

impl Archive {
    fn read(place: &Path) -> Option<Self> {
        let is_ours = |path: &Path| {
            path.symlink_metadata()
                .is_ok_and(|it| it.uid() == rustix::process::geteuid().as_raw() && it.mode() & 0o077 == 0)
        };
        let bytes = fs::read(place).ok().filter(|_| is_ours(place) && place.parent().is_some_and(is_ours))?;
        let (head, zip) = bytes.split_at(bytes.iter().position(|byte| *byte == b'\n')? + 1);
        let archive = Self { zip: zip.to_vec(), ..serde_json::from_slice(head).ok()? };
        (archive.survey().0 == archive.fingerprint).then_some(archive)
    }

    fn write(&self, place: &Path) -> io::Result<()> {
        let dir = place.parent().unwrap_or(place);
        DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
        let mut draft = tempfile::NamedTempFile::new_in(dir)?;
        draft.write_all(&[&serde_json::to_vec(self)?, &b"\n"[..], &self.zip].concat())?;
        draft.persist(place)?;
        for entry in fs::read_dir(dir)?.flatten() {
            if entry.metadata()?.modified()?.elapsed().is_ok_and(|age| age > KEPT_FOR) {
                fs::remove_file(entry.path())?;
            }
        }
        Ok(())
    }

    /// A hash of the zip and of what its sources look like now, and when the last of those changed.
    fn survey(&self) -> (String, SystemTime) {
        let (mut hash, mut last_change) = (Sha1::new().chain_update(&self.zip), 0);
        let mut seen = std::collections::HashSet::new();
        let mut pending: Vec<_> = self.trees.iter().map(|path| (path.clone(), true)).collect();
        pending.extend(self.listings.iter().map(|path| (path.clone(), false)));
        while let Some((path, is_tree)) = pending.pop() {
            hash.update(format!("{path:?}"));
            let Ok(found) = path.metadata() else { continue };
            if !found.is_dir() {
                hash.update(format!("{:?}", (found.ino(), found.len(), found.ctime(), found.ctime_nsec())));
                last_change = last_change.max(found.ctime());
            } else if seen.insert((found.dev(), found.ino(), is_tree)) {
                let names = fs::read_dir(&path).into_iter().flatten().flatten().map(|entry| entry.file_name());
                let mut names: Vec<_> = names.filter(|name| name != "__pycache__").collect();
                names.sort();
                hash.update(format!("{names:?}"));
                pending.extend(names.iter().filter(|_| is_tree).map(|name| (path.join(name), true)));
            }
        }
        (hex::encode(hash.finalize()), SystemTime::UNIX_EPOCH + Duration::from_secs(last_change as u64 + 1))
    }
}
