use std::collections::HashSet;
use std::os::unix::fs::symlink;

use super::remote_tree::RemoteTree;
use super::source::Source;
use crate::disk::{self, Algorithm, Attributes, WriteOptions};
use crate::prelude::*;
use crate::text::non_empty;

const MISMATCH: &str = "Copied file does not match the expected checksum. Transfer failed.";

/// Puts a file or a tree on the host. Content travels only if it differs.
#[derive(Args)]
pub(crate) struct Copy {
    /// What to copy. A directory that ends in `/` stands for what is inside it.
    src: Option<HostPath>,
    /// Text to write, in place of `src`.
    #[arg(no_log)]
    _content: Option<Json>,
    /// Where to put it. A final `/` makes the directory.
    dest: HostPath,
    /// `src` is on the host.
    remote_src: bool,
    /// Replace a file whose content differs.
    #[arg(default = "true")]
    force: bool,
    /// Write through a link at `dest`, instead of replacing it.
    follow: bool,
    /// Copy what links in a source tree lead to.
    local_follow: Option<bool>,
    /// Decrypt a vaulted source.
    #[arg(default = "true")]
    _decrypt: bool,
    /// The mode of directories that are made.
    directory_mode: Option<Json>,
    /// The SHA-1 that the content must have.
    checksum: Option<String>,
    #[arg(flatten)]
    write_options: WriteOptions,
    #[arg(flatten)]
    attributes: Attributes,
    #[arg(flatten)]
    diff_limit: super::source::DiffLimit,
    /// The content of a single file.
    #[arg(name = "_offer")]
    offer: Option<usize>,
    /// The source's name, for when `dest` is a directory.
    #[arg(name = "_original_basename")]
    basename: Option<String>,
    /// The controller's directory that the names of sources start from, for diffs.
    #[arg(name = "_origin")]
    origin: Option<String>,
    /// The entries of a source directory.
    #[arg(name = "_tree")]
    tree: Option<Vec<Map>>,
}

enum Entry {
    Directory,
    File(Source, Option<Json>),
    Link(PathBuf),
}

/// One planning pass.
struct Job<'a, 'p> {
    args: &'a Copy,
    host: &'a Host<'a>,
    plan: &'p mut Plan<'a>,
    diffs: Vec<Json>,
}

impl Module for Copy {
    const UNDOABLE: bool = true;

    fn plan<'a>(&'a self, host: &'a Host, plan: &mut Plan<'a>) -> Result<()> {
        let mut job = Job { args: self, host, plan, diffs: Vec::new() };
        match (&self.tree, self.offer, self.src.as_ref().filter(|_| self.remote_src)) {
            (Some(tree), ..) => job.tree(tree.iter().map(|entry| self.offered_entry(entry)).collect::<Result<_>>()?),
            (_, Some(offer), _) => {
                // The controller fills in a source file's mode. `content` has that of a private temporary file.
                job.single(Source::Offer(offer), non_empty(&self.basename), self.mode_or(Some(0o600.into())))
            }
            (.., Some(source)) if source.is_dir() => job.remote_tree(source),
            (.., Some(source)) => {
                let Ok(found) = source.metadata() else { bail!("Source {source} not found") };
                if !found.is_file() {
                    bail!("Cannot copy invalid source '{source}': not a file");
                }
                host.set("src", source);
                let name = source.file_name().map(ToText::to_text);
                job.single(
                    Source::File(source.to_path_buf()),
                    name.as_deref(),
                    self.mode_or(Some((found.mode() & 0o7777).into())),
                )
            }
            _ => bail!("src (or content) is required"),
        }?;
        host.set("diff", job.diffs);
        Ok(())
    }
}

impl Copy {
    fn preserves(&self) -> bool {
        self.attributes.mode.as_ref().is_some_and(|mode| mode == "preserve")
    }

    fn mode_or(&self, preserved: Option<Json>) -> Option<Json> {
        if self.preserves() { preserved } else { self.attributes.mode.clone() }
    }

    fn offered_entry(&self, entry: &Map) -> Result<(PathBuf, Entry)> {
        let text = |key| entry.get(key).and_then(Json::as_str).unwrap_or_default();
        let mode = self.mode_or(entry.get("mode").filter(|mode| !mode.is_null()).cloned());
        let kind = match (text("kind"), entry.get("offer").and_then(Json::as_u64)) {
            ("directory", _) => Entry::Directory,
            ("file", Some(offer)) => Entry::File(Source::Offer(offer as usize), mode),
            ("link", _) => Entry::Link(text("target").to_path()),
            _ => bail!("The controller described {} in an unknown way", text("path")),
        };
        Ok((text("path").to_path(), kind))
    }

    fn directories(&self) -> Attributes {
        self.attributes.with_mode(self.directory_mode.clone())
    }
}

impl<'a> Job<'a, '_> {
    fn single(&mut self, source: Source, name: Option<&str>, mode: Option<Json>) -> Result<()> {
        let (args, host) = (self.args, self.host);
        let into_directory = args.dest.as_str().ends_with('/');
        let dest = match name {
            _ if !into_directory && !args.dest.is_dir() => args.dest.clone(),
            Some(name) => args.dest.child(name),
            None if !into_directory && args.dest.is_symlink() && !args.follow => {
                fall_back!("content that is to replace a link to a directory")
            }
            None => bail!("can not use content with a dir as dest"),
        };
        let is_through_link = args.dest.is_dir() && args.dest.is_symlink() && !args.follow;
        if is_through_link && !args.force && !args.remote_src {
            fall_back!("a link to a directory as dest, without force");
        }
        let dest = if args.follow && dest.exists() { dest.followed() } else { dest };
        if dest.is_dir() {
            fall_back!("a file that is to take a directory's place");
        }
        host.set("dest", &dest);
        if args.remote_src && !into_directory && !disk::parent(&dest).exists() {
            bail!("Destination directory {} does not exist", disk::parent(&dest).to_text());
        }
        if !args.force && (dest.exists() || (dest.is_symlink() && !args.follow && !args.remote_src)) {
            if args.remote_src {
                host.set("msg", "file already exists");
            } else {
                host.set("dest", &args.dest);
            }
            return Ok(());
        }
        let checksum = source.checksum(host)?;
        if let Some(expected) = non_empty(&args.checksum).filter(|expected| *expected != checksum) {
            bail!("{MISMATCH}"; "checksum" => checksum, "expected_checksum" => expected);
        }
        host.set("checksum", &*checksum);
        if into_directory && !args.dest.is_dir() {
            self.plan.change(|writer| args.directories().make_directories(writer, &args.dest));
        }
        let replaced = self.file(source, &checksum, name.unwrap_or(dest.as_str()), &dest, mode)?;
        if replaced && args.remote_src {
            host.set("md5sum", args.src.as_ref().map(|source| Algorithm::Md5.of_file(source)).transpose()?);
        } else if replaced {
            // A mode may leave the new file unreadable even to us.
            self.plan.step(move |writer| {
                writer.set("md5sum", Algorithm::Md5.of_file(&dest).ok());
                Ok(())
            });
        } else if args.remote_src || is_through_link {
            host.set("md5sum", Algorithm::Md5.of_file(&dest)?);
        } else {
            host.set("path", &dest);
        }
        Ok(())
    }

    /// Says whether the content is to be replaced.
    fn file(
        &mut self,
        source: Source,
        checksum: &str,
        name: &str,
        dest: &HostPath,
        mode: Option<Json>,
    ) -> Result<bool> {
        let (args, host, attributes) = (self.args, self.host, self.args.attributes.with_mode(mode));
        if source.is_at(host, checksum, dest)? {
            let differences = attributes.converge(host, self.plan, dest)?;
            if differences.any() && host.wants_diff() {
                let mut diff = json!({"before": {"path": dest}, "after": {"path": dest}});
                differences.show(&mut diff);
                self.diffs.push(diff);
            }
            return Ok(false);
        }
        if host.wants_diff() {
            let name = args.origin.as_deref().unwrap_or_default().to_path().join(name.to_os());
            self.diffs.push(source.diff(host, &name.to_text(), dest, &self.args.diff_limit)?);
        }
        args.write_options.request_slot(self.plan);
        let (dest, checksum) = (dest.clone(), checksum.to_owned());
        self.plan.change(move |writer| {
            let install = || {
                let mut staged = writer.stage(&dest, &attributes)?;
                staged.inherits_through_link = false;
                source.write_to(writer, staged.file())?;
                if let Source::File(path) = &source {
                    staged = staged.modelled_on(path);
                }
                if matches!(source, Source::Offer(_)) && Algorithm::Sha1.of_file(staged.path())? != checksum {
                    bail!("{MISMATCH}");
                }
                if args.offer.is_some() {
                    writer.set("src", staged.path().to_text());
                }
                staged.install(writer, &attributes, &args.write_options)
            };
            let reword = |failure: Failure| match failure.message().starts_with("failed to validate") {
                true => failure.with("msg", "failed to validate"),
                false => failure,
            };
            if let Some(backup) = install().map_err(|failure| reword(failure).with("checksum", &*checksum))? {
                writer.set("backup_file", backup);
            }
            Ok(())
        });
        Ok(true)
    }

    /// Within the host, `mode` and the other attributes go to one directory alone; only the owner goes to all.
    fn remote_tree(&mut self, source: &HostPath) -> Result<()> {
        let (args, host, dest) = (self.args, self.host, &self.args.dest);
        let wants_contents = source.as_str().ends_with('/');
        let top = dest.child(source.file_name().filter(|_| !wants_contents).unwrap_or_default());
        let is_odd = |path: &Path| path.components().as_path().is_symlink() || path.components().as_path().is_file();
        if is_odd(dest) || is_odd(&top) || non_empty(&args.checksum).is_some() || source.as_str().ends_with("/.") {
            fall_back!("copying a tree within a host onto a link or a file, or with a checksum");
        }
        let makes_dest = dest.as_str().ends_with('/') && !dest.exists();
        let has_dest = makes_dest || dest.exists();
        let named = if has_dest { top.clone() } else { dest.clone() };
        host.set_all(json!({"src": source, "dest": named, "checksum": null, "md5sum": null}));
        if !args.force && makes_dest && wants_contents {
            fall_back!("copying a tree within a host to a new directory, without force");
        }
        if !args.force && top.exists() {
            host.set("msg", "file already exists");
            return Ok(());
        }
        if !has_dest && !disk::parent(dest).is_dir() {
            bail!("Destination directory {} does not exist", disk::parent(dest).to_text());
        }
        let tree = RemoteTree { follows_links: args.local_follow == Some(true) };
        if makes_dest {
            self.plan.change(|writer| args.directories().make_directories(writer, &args.dest));
        }
        if top.exists() || (makes_dest && wants_contents) {
            tree.merge(self.plan, source, &top)?;
        } else if !has_dest && !wants_contents && !host.rules.clones_remote_trees {
            let new = top.clone();
            self.plan.change(move |writer| writer.create_directories(&new));
            tree.merge(self.plan, source, &top)?;
        } else {
            tree.clone_to(self.plan, source, &top)?;
        }
        let source_mode = source.metadata().at("read", source)?.mode() & 0o7777;
        let mode = args.directory_mode.clone().filter(|_| host.rules.clones_remote_trees);
        let attributes = args.attributes.with_mode(mode.or_else(|| args.mode_or(Some(source_mode.into()))));
        self.plan.then(move |plan| {
            let ownership = attributes.ownership();
            if top.exists() && (ownership.owner.is_some() || ownership.group.is_some()) {
                for path in disk::descendants(&top)?.into_iter().map(|(path, _)| path).chain([top.to_path_buf()]) {
                    ownership.converge(host, plan, &path)?;
                }
            }
            attributes.converge(host, plan, &named).map(drop)
        });
        Ok(())
    }

    /// A tree from the controller. Its top directory is no entry: it is made if anything goes into it.
    fn tree(&mut self, mut entries: Vec<(PathBuf, Entry)>) -> Result<()> {
        let (args, host) = (self.args, self.host);
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        let files: Vec<&PathBuf> = entries.iter().filter(|e| matches!(e.1, Entry::File(..))).map(|e| &e.0).collect();
        let shown = match files[..] {
            // Ansible then reports on whichever it handled last.
            [_] if entries.iter().any(|(_, entry)| matches!(entry, Entry::Link(_))) => {
                fall_back!("a tree of one file and links")
            }
            [only] => args.dest.child(only).to_string(),
            _ => args.dest.child("").to_string(),
        };
        host.set("dest", shown);
        let is_written = |file: &&&PathBuf| args.force || !args.dest.child(file).exists();
        let filled = files.iter().filter(|_| host.rules.spares_filled_directories).filter(is_written);
        let spared: HashSet<PathBuf> = filled.flat_map(|file| file.ancestors()).map(Path::to_owned).collect();
        let follows = args.follow && !entries.iter().any(|(_, entry)| matches!(entry, Entry::Directory));
        for (name, entry) in entries {
            let dest = args.dest.child(&name);
            if dest.is_dir() != matches!(entry, Entry::Directory) && dest.exists() && !dest.is_symlink() {
                fall_back!("a tree in which {dest} is a directory on one side only");
            }
            let directory = if let Entry::Directory = entry { &dest } else { disk::parent(&dest) }.to_owned();
            if !directory.is_dir() {
                self.plan.change(move |writer| args.directories().make_directories(writer, &directory));
            }
            match entry {
                Entry::Directory if dest.is_dir() && !spared.contains(&name) => {
                    args.directories().converge(host, self.plan, &dest.followed())?;
                }
                Entry::Directory => {}
                Entry::File(..) if !args.force && (dest.exists() || (dest.is_symlink() && !follows)) => {}
                Entry::File(source, mode) => {
                    let dest = if follows && dest.exists() { dest.followed() } else { dest };
                    let checksum = source.checksum(host)?;
                    self.file(source, &checksum, &name.to_text(), &dest, mode)?;
                }
                Entry::Link(target) => self.link(dest, target)?,
            }
        }
        Ok(())
    }

    fn link(&mut self, dest: HostPath, target: PathBuf) -> Result<()> {
        let attributes = self.args.attributes.with_mode(None);
        if fs::read_link(&dest).is_ok_and(|current| current == target) {
            return attributes.converge(self.host, self.plan, &dest).map(drop);
        }
        self.plan.change(move |writer| {
            writer.record_path(&dest)?;
            let made =
                tempfile::Builder::new().prefix(".callsheet").make_in(disk::parent(&dest), |at| symlink(&target, at));
            made.and_then(|link| link.persist(&dest).map_err(|error| error.error)).at("link", &dest)?;
            attributes.apply(writer, &dest)
        });
        Ok(())
    }
}
