//! What a step calls before it changes something. Without `--undoable`, none of it does anything.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io;

use callsheet_protocol::undo::Recording;

use super::format::{Change, Entry, Kind, Node, Service, State, Subject};
use super::record::{Record, now, open_private, sync};
use super::{files, settings, watchdog};
use crate::disk::{self, Algorithm};
use crate::host::Command;
use crate::prelude::*;

/// About what a change's two entries take in the log.
const ENTRY_BYTES: u64 = 1024;
const ACCOUNT_FILES: [&str; 4] = ["/etc/passwd", "/etc/shadow", "/etc/subuid", "/etc/subgid"];
const GROUP_FILES: [&str; 2] = ["/etc/group", "/etc/gshadow"];

/// The changes that the running step has announced, and whose outcome is not yet recorded.
#[derive(Default)]
pub(crate) struct OpenChanges {
    step: RefCell<Option<Step>>,
    pub has_recorded: Cell<bool>,
    /// Directory entries looked at in search of hard links.
    searched: Cell<usize>,
}

struct Step {
    record: Record,
    lock: File,
    /// With each change's id, and whether it keeps the content.
    changes: HashMap<Subject, (u64, bool)>,
    /// Directories that a program is to make and fill.
    new_trees: Vec<PathBuf>,
}

fn path_change(path: &Path, keeps_content: bool) -> Change {
    Change { subject: files::subject(&files::real_path(path)), keeps_content, ..Change::default() }
}

impl Record {
    /// Holds the content that a path had when the run first replaced it. It is empty if that was no file.
    pub fn copy_of(&self, subject: &Subject) -> PathBuf {
        let name = Algorithm::Sha1.of(&mut json!(subject).to_string().as_bytes()).unwrap_or_default();
        self.file("copies").join(name)
    }

    fn store(&self, changes: &[Change], recording: &Recording) -> Result<()> {
        let mut copies = Vec::new();
        for change in changes.iter().filter(|change| !change.keeps_content) {
            let Subject::Path { path, .. } = &change.subject else { continue };
            let copy = self.copy_of(&change.subject);
            match &change.before {
                _ if copy.exists() => {}
                State::Node(Node { kind: Kind::File { size, .. }, .. }) => copies.push((path.to_path(), copy, *size)),
                _ => drop(open_private(&copy).at("write", &copy)?),
            }
        }
        let texts = changes.iter().map(|change| ENTRY_BYTES + 3 * change.before.text().len() as u64);
        self.reserve(copies.iter().map(|(.., size)| *size).chain(texts).sum(), recording)?;
        for (path, copy, _) in &copies {
            keep_copy(path, copy).at("copy", path)?;
        }
        if !copies.is_empty() {
            sync(&self.file("copies")).at("write in", &self.directory)?;
        }
        let entries: Vec<_> = changes.iter().map(|change| Entry::Before(Box::new(change.clone()))).collect();
        self.append(&entries)?.sync_data().at("write in", &self.directory)
    }
}

fn keep_copy(path: &Path, copy: &Path) -> io::Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(disk::parent(copy))?;
    io::copy(&mut File::open(path)?, draft.as_file_mut())?;
    draft.as_file().sync_data()?;
    match draft.persist_noclobber(copy) {
        // Another task was quicker, and has the older content.
        Err(refused) if refused.error.kind() != io::ErrorKind::AlreadyExists => Err(refused.error),
        _ => Ok(()),
    }
}

fn add_other_links(changes: &mut [Change], searched: &Cell<usize>) {
    let mut linked = Vec::new();
    for change in changes {
        if let Subject::Path { path, .. } = &change.subject
            && let Ok(found) = path.to_path().symlink_metadata()
            && found.is_file()
            && found.nlink() > 1
        {
            linked.push((path.clone(), found, change));
        }
    }
    let Some((start, ..)) = linked.first() else { return };
    let names =
        files::names_of(&start.to_path(), linked.iter().map(|(_, it, _)| (it.ino(), it.nlink())).collect(), searched);
    for (path, found, change) in linked {
        let others = names.get(&found.ino()).into_iter().flatten().filter(|name| **name != path);
        change.other_links = (found.nlink() - 1, others.cloned().collect());
    }
}

impl Step {
    fn begin(recording: &Recording) -> Result<Self> {
        let record = Record::find_or_create(recording)?;
        let lock = record.lock(true)?;
        if record.is_undoing() {
            bail!("this run has been undone here");
        }
        recording.confirm_within.map_or(Ok(()), |seconds| watchdog::arm(&record, seconds))?;
        Ok(Self { record, lock, changes: HashMap::new(), new_trees: Vec::new() })
    }

    fn stamp(&mut self, change: &mut Change, recording: &Recording) {
        change.id = RandomState::new().hash_one(()) >> 11;
        (change.sequence, change.time) = (recording.sequence, now());
        self.changes.insert(change.subject.clone(), (change.id, change.keeps_content));
    }

    fn end(mut self, host: &Host, recording: &Recording) -> Result<()> {
        let mut entries = Vec::new();
        for tree in std::mem::take(&mut self.new_trees).iter().filter(|tree| tree.is_dir()) {
            for (path, _) in disk::descendants(tree)? {
                let mut change = path_change(&path, false);
                if !self.changes.contains_key(&change.subject) {
                    self.stamp(&mut change, recording);
                    entries.push(Entry::Before(Box::new(change)));
                }
            }
        }
        // What can't be looked at counts as a change that was cut short.
        let after = |(subject, (id, _)): (&Subject, &(u64, bool))| {
            Some(Entry::After { id: *id, state: subject.observe(host).ok()? })
        };
        entries.extend(self.changes.iter().filter_map(after));
        self.record.append(&entries)?;
        self.lock.unlock().at("unlock", &self.record.directory)
    }
}

impl Writer<'_> {
    pub fn is_recording(&self) -> bool {
        self.recording().is_some()
    }

    /// Once this has succeeded, the changes are on disk. `changes` is called only under `--undoable`.
    fn record(&self, changes: impl FnOnce() -> Result<Vec<Change>>) -> Result<()> {
        let Some(recording) = self.recording() else { return Ok(()) };
        changes().and_then(|changes| self.store(changes, recording)).map_err(|failure| {
            Failure::new(format!("The change was not made, since it can't be recorded for undo: {}", failure.message()))
        })
    }

    fn store(&self, changes: Vec<Change>, recording: &Recording) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        let mut open = self.open_changes.step.borrow_mut();
        let step = match &mut *open {
            Some(step) => step,
            None => open.insert(Step::begin(recording)?),
        };
        self.open_changes.has_recorded.set(true);
        let mut new = Vec::new();
        for mut change in changes {
            if step
                .changes
                .get(&change.subject)
                .is_some_and(|(_, keeps_content)| change.keeps_content >= *keeps_content)
            {
                continue;
            }
            if matches!(&change.subject, Subject::Path { path, .. } if path.to_path().starts_with(step.record.parent()))
            {
                bail!(
                    "the records are in {}; name another place in CALLSHEET_UNDO_DIR",
                    step.record.parent().to_text()
                );
            }
            change.before = change.subject.observe(self)?;
            change.is_secret |= self.is_no_log();
            new.push(change);
        }
        add_other_links(&mut new, &self.open_changes.searched);
        // Attributes belong to the inode, and so change under all of its names.
        let names: BTreeSet<_> = new.iter().flat_map(|change| change.other_links.1.clone()).collect();
        let own: HashSet<_> = new.iter().map(|change| change.subject.clone()).collect();
        for twin in names.iter().map(|name| path_change(&name.to_path(), true)) {
            if !own.contains(&twin.subject) && !step.changes.contains_key(&twin.subject) {
                new.push(Change { before: twin.subject.observe(self)?, ..twin });
            }
        }
        let known = step.changes.clone();
        new.iter_mut().for_each(|change| step.stamp(change, recording));
        if new.is_empty() { Ok(()) } else { step.record.store(&new, recording).inspect_err(|_| step.changes = known) }
    }

    /// Records what the step that has just ended has left, whether or not it succeeded.
    pub fn record_outcome(&self) -> Result<()> {
        let step = self.open_changes.step.take().zip(self.recording());
        step.map_or(Ok(()), |(step, recording)| step.end(self, recording))
    }

    /// Before a path is made, replaced or removed. A link is meant itself.
    pub fn record_path(&self, path: &Path) -> Result<()> {
        self.record_paths([path])
    }

    /// List a directory before what is to be made in it.
    pub fn record_paths(&self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<()> {
        self.record(|| Ok(paths.into_iter().map(|path| path_change(path.as_ref(), false)).collect()))
    }

    /// Before the mode, owner, label, flags or times of a path change.
    pub fn record_attributes(&self, path: &Path) -> Result<()> {
        self.record(|| Ok(vec![path_change(path, true)]))
    }

    /// The same for a directory and all that is in it.
    pub fn record_tree_attributes(&self, top: &Path) -> Result<()> {
        self.record(|| Ok(tree(top)?.iter().map(|path| path_change(path, true)).collect()))
    }

    /// Before a path is removed with all that is in it.
    pub fn record_removal(&self, top: &Path) -> Result<()> {
        self.record(|| Ok(tree(top)?.iter().rev().map(|path| path_change(path, false)).collect()))
    }

    /// Before a directory is made, with the parents that it lacks.
    pub fn record_directories(&self, path: &Path) -> Result<()> {
        self.record(|| {
            let real = disk::resolve(path);
            let missing: Vec<_> = real.ancestors().take_while(|path| path.symlink_metadata().is_err()).collect();
            Ok(missing.iter().rev().map(|path| path_change(path, false)).collect())
        })
    }

    /// Before a program makes a directory and fills it. One that exists is left out.
    pub fn record_new_tree(&self, top: &Path) -> Result<()> {
        if self.is_recording() && top.symlink_metadata().is_err() {
            self.record_directories(top)?;
            self.open_changes.step.borrow_mut().iter_mut().for_each(|step| step.new_trees.push(top.to_owned()));
        }
        Ok(())
    }

    /// Before one of the account tools changes the entries of these users and groups.
    pub fn record_accounts(&self, users: &[String], groups: &[String]) -> Result<()> {
        self.record(|| {
            let (mut backups, mut entries) = (Vec::new(), Vec::new());
            let files =
                GROUP_FILES.map(|file| (file, groups)).into_iter().chain(ACCOUNT_FILES.map(|file| (file, users)));
            for (file, names) in files.filter(|(file, names)| !names.is_empty() && Path::new(file).exists()) {
                let backup = path_change(&format!("{file}-").to_path(), false);
                backups.push(Change { is_optional: true, is_secret: true, ..backup });
                for name in names {
                    let subject = Subject::Account { file: file.into(), name: name.clone() };
                    let (position, is_secret) = (settings::position(file, name)?, file.ends_with("shadow"));
                    entries.push(Change { subject, position, is_secret, ..Change::default() });
                }
            }
            Ok([backups, entries].concat())
        })
    }

    /// Before the kernel gets new values at these paths.
    pub fn record_sysctls(&self, paths: impl IntoIterator<Item = String>) -> Result<()> {
        let change = |path| Change { subject: Subject::Sysctl(path), ..Change::default() };
        self.record(|| Ok(paths.into_iter().map(change).collect()))
    }

    pub fn record_hostname(&self) -> Result<()> {
        self.record(|| Ok(vec![Change { subject: Subject::Hostname, ..Change::default() }]))
    }

    /// Before a program changes a setting. `commands` gives the one that shows it, and the one that takes it back.
    pub fn record_setting<'c>(&self, name: &str, commands: impl FnOnce() -> Result<[Command<'c>; 2]>) -> Result<()> {
        self.record(|| {
            let [probe, back] = commands()?.map(|command| command.stored());
            Ok(vec![Change {
                subject: Subject::Setting { name: name.into(), probe },
                commands: vec![back],
                ..Change::default()
            }])
        })
    }

    /// Before a service is started, stopped, restarted or reloaded.
    pub fn record_service(&self, service: Service, verb: &str) -> Result<()> {
        let (subject, is_reload) = (Subject::Service(service), verb == "reload");
        self.record(|| Ok(vec![Change { subject, is_reload, ..Change::default() }]))
    }

    /// Has an undo run `command` before it restarts services.
    pub fn record_daemon_reload(&self, command: &Command) -> Result<()> {
        self.record(|| Ok(vec![Change { subject: Subject::DaemonReload(command.stored()), ..Change::default() }]))
    }

    /// Before a change that an undo can only name.
    pub fn record_irreversible(&self, name: &str, why: &str) -> Result<()> {
        let subject = Subject::Irreversible { name: name.into(), why: why.into() };
        self.record(|| Ok(vec![Change { subject, ..Change::default() }]))
    }

    pub fn create_directories(&self, path: &Path) -> Result<()> {
        self.record_directories(path)?;
        fs::create_dir_all(path).at("create", path)
    }

    pub fn remove_file(&self, path: &Path) -> Result<()> {
        self.record_path(path)?;
        fs::remove_file(path).at("remove", path)
    }

    /// Has `make` create something under a new name.
    pub fn create_unique<T>(
        &self,
        (builder, directory): (&mut tempfile::Builder, &Path),
        make: impl Fn(&Path) -> io::Result<T>,
    ) -> Result<(T, PathBuf)> {
        let recorded = |path: &Path| {
            self.record_path(path).map_err(|failure| io::Error::other(failure.message().to_owned()))?;
            make(path)
        };
        let (made, path) =
            builder.disable_cleanup(true).make_in(directory, recorded).at("write in", directory)?.into_parts();
        Ok((made, path.to_path_buf()))
    }
}

/// A path and all that is in it, parents first.
fn tree(top: &Path) -> Result<Vec<PathBuf>> {
    let Some(found) = disk::inspect(top)? else { return Ok(Vec::new()) };
    let below = if found.is_dir() { disk::descendants(top)? } else { Vec::new() };
    Ok([top.to_owned()].into_iter().chain(below.into_iter().map(|(path, _)| path)).collect())
}
