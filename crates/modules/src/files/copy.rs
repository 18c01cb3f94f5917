use std::collections::HashSet;
use std::os::unix::fs::symlink;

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
    Directory(Option<Json>),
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
    fn plan<'a>(&'a self, host: &'a Host, plan: &mut Plan<'a>) -> Result<()> {
        let mut job = Job { args: self, host, plan, diffs: Vec::new() };
        match (&self.tree, self.offer, self.src.as_ref().filter(|_| self.remote_src)) {
            (Some(tree), ..) => job.tree(tree.iter().map(|entry| self.offered_entry(entry)).collect::<Result<_>>()?),
            (_, Some(offer), _) => {
                job.single(Source::Offer(offer), non_empty(&self.basename), self.attributes.mode.clone())
            }
            (.., Some(source)) if source.is_dir() => job.remote_tree(source),
            (.., Some(source)) => {
                let Ok(found) = source.metadata() else { bail!("Source {source} not found") };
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
            ("directory", _) => Entry::Directory(None),
            ("file", Some(offer)) => Entry::File(Source::Offer(offer as usize), mode),
            ("link", _) => Entry::Link(text("target").to_path()),
            _ => bail!("The controller described {} in an unknown way", text("path")),
        };
        Ok((text("path").to_path(), kind))
    }

    /// Within the host, what is written keeps its source's mode.
    fn remote_entries(&self, source: &HostPath) -> Result<Vec<(PathBuf, Entry)>> {
        let top = source.file_name().filter(|_| !source.as_str().ends_with('/')).map(PathBuf::from).unwrap_or_default();
        let mode_of = |found: &fs::Metadata| Some(Json::from(found.mode() & 0o7777));
        let (mut entries, mut pending) = (Vec::new(), vec![(source.to_path_buf(), top, 0)]);
        while let Some((directory, inside, depth)) = pending.pop() {
            if depth > 40 {
                bail!("The links in {source} form a loop");
            }
            entries.push((inside.clone(), Entry::Directory(mode_of(&directory.metadata().at("read", &directory)?))));
            for (path, found) in disk::descendants(&directory)? {
                let name = inside.join(path.strip_prefix(&directory).unwrap_or(&path));
                let followed = path.metadata().ok().filter(|_| self.local_follow == Some(true));
                match followed.unwrap_or(found) {
                    found if found.is_symlink() => {
                        entries.push((name, Entry::Link(fs::read_link(&path).at("read", &path)?)))
                    }
                    found if found.is_dir() && path.is_symlink() => pending.push((path, name, depth + 1)),
                    found if found.is_dir() => entries.push((name, Entry::Directory(mode_of(&found)))),
                    found if found.is_file() => entries.push((name, Entry::File(Source::File(path), mode_of(&found)))),
                    _ => bail!("{} is not a regular file", path.to_text()),
                }
            }
        }
        Ok(entries)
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
            None => bail!("can not use content with a dir as dest"),
        };
        let dest = if args.follow { dest.followed() } else { dest };
        host.set("dest", &dest);
        if !args.force && dest.exists() {
            if args.remote_src {
                host.set("msg", "file already exists");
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
        let replaced = self.file(source, &checksum, name.unwrap_or("dynamically generated"), &dest, mode)?;
        if replaced {
            // A mode may leave the new file unreadable even to us.
            self.plan.step(move |writer| {
                writer.set("md5sum", Algorithm::Md5.of_file(&dest).ok());
                Ok(())
            });
        } else if args.remote_src {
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
                source.write_to(writer, staged.file())?;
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

    /// Within the host, Ansible gives `mode` to the top directory alone.
    fn remote_tree(&mut self, source: &HostPath) -> Result<()> {
        let (args, host) = (self.args, self.host);
        let name = source.file_name().filter(|_| !source.as_str().ends_with('/')).unwrap_or_default();
        let top = if args.dest.is_dir() || args.dest.as_str().ends_with('/') {
            args.dest.child(name)
        } else {
            args.dest.clone()
        };
        self.tree(args.remote_entries(source)?)?;
        host.set_all(json!({"src": source, "dest": top, "checksum": null, "md5sum": null}));
        let attributes = args.attributes.with_mode(args.mode_or(None));
        self.plan.then(move |plan| attributes.converge(host, plan, &top).map(drop));
        Ok(())
    }

    fn tree(&mut self, mut entries: Vec<(PathBuf, Entry)>) -> Result<()> {
        let (args, host) = (self.args, self.host);
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        let files: Vec<&PathBuf> = entries.iter().filter(|e| matches!(e.1, Entry::File(..))).map(|e| &e.0).collect();
        let shown = match files[..] {
            [only] => args.dest.child(only).to_string(),
            _ => args.dest.child("").to_string(),
        };
        host.set("dest", shown);
        let spares = host.rules.spares_filled_directories;
        let filled = files.iter().filter(|_| spares).flat_map(|file| file.ancestors());
        let spared: HashSet<PathBuf> = filled.chain([Path::new("")]).map(Path::to_owned).collect();
        if !args.dest.is_dir() {
            self.plan.change(|writer| args.directories().make_directories(writer, &args.dest));
        }
        for (name, entry) in entries {
            let dest = args.dest.child(&name);
            match entry {
                Entry::Directory(mode) => self.directory(dest, mode, spared.contains(&name))?,
                Entry::File(..) | Entry::Link(_) if !args.force && dest.exists() => {}
                Entry::File(source, mode) => {
                    let dest = if args.follow { dest.followed() } else { dest };
                    let checksum = source.checksum(host)?;
                    let untouched = args.remote_src && !args.preserves() && source.is_at(host, &checksum, &dest)?;
                    let mode = mode.filter(|_| !untouched);
                    if !disk::parent(&dest).is_dir() {
                        let directory = disk::parent(&dest).to_owned();
                        self.plan.change(move |writer| args.directories().make_directories(writer, &directory));
                    }
                    self.file(source, &checksum, &name.to_text(), &dest, mode)?;
                }
                Entry::Link(target) => self.link(dest, target)?,
            }
        }
        Ok(())
    }

    fn directory(&mut self, dest: HostPath, source_mode: Option<Json>, is_spared: bool) -> Result<()> {
        let args = self.args;
        if !dest.is_dir() {
            // The owner must be able to fill it.
            let inherited = source_mode.and_then(|mode| mode.as_u64()).map(|mode| Json::from(mode | 0o700));
            let attributes = args.attributes.with_mode(args.directory_mode.clone().or(inherited));
            self.plan.change(move |writer| {
                args.directories().make_directories(writer, &dest)?;
                attributes.apply(writer, &dest)
            });
        } else if args.remote_src {
            args.attributes.with_mode(None).converge(self.host, self.plan, &dest.followed())?;
        } else if !is_spared {
            args.directories().converge(self.host, self.plan, &dest.followed())?;
        }
        Ok(())
    }

    fn link(&mut self, dest: HostPath, target: PathBuf) -> Result<()> {
        let attributes = self.args.attributes.with_mode(None);
        if fs::read_link(&dest).is_ok_and(|current| current == target) {
            return attributes.converge(self.host, self.plan, &dest).map(drop);
        }
        self.plan.change(move |writer| {
            let made =
                tempfile::Builder::new().prefix(".callsheet").make_in(disk::parent(&dest), |at| symlink(&target, at));
            made.and_then(|link| link.persist(&dest).map_err(|error| error.error)).at("link", &dest)?;
            attributes.apply(writer, &dest)
        });
        Ok(())
    }
}
