use std::fs::Metadata;
use std::os::unix::fs::symlink;

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_NOW, UTIME_OMIT, utimensat};

use crate::disk::{self, Attributes};
use crate::prelude::*;

choices!(State {
    Absent = "absent", Directory = "directory", File = "file", Hard = "hard", Link = "link", Touch = "touch"
});

/// Keeps a file, directory or link present or absent, with its attributes and times.
#[derive(Args)]
pub(crate) struct File {
    /// What to manage.
    #[arg(alias = "dest name")]
    path: HostPath,
    /// What it should be. When left out, whatever it is now.
    state: Option<State>,
    /// What a link leads to.
    src: Option<HostPath>,
    /// Set the attributes on everything below a directory too.
    recurse: bool,
    /// Make a link even if its target is missing, or a file is in its place.
    force: bool,
    /// Set the attributes on what a link leads to.
    #[arg(default = "true")]
    follow: bool,
    /// `now`, `preserve` or a local time.
    modification_time: Option<String>,
    /// How `modification_time` is written, for `strptime`.
    #[arg(default = "%Y%m%d%H%M.%S")]
    modification_time_format: String,
    /// `now`, `preserve` or a local time.
    access_time: Option<String>,
    /// How `access_time` is written, for `strptime`.
    #[arg(default = "%Y%m%d%H%M.%S")]
    access_time_format: String,
    #[arg(flatten)]
    attributes: Attributes,
    /// Describe the file for another action's diff.
    #[arg(name = "_diff_peek")]
    _diff_peek: NotNative,
}

#[derive(Clone, Copy, PartialEq)]
enum Time {
    Preserve,
    Now,
    At(i64),
}

/// The access time, then the modification time.
type Times = [Time; 2];

/// One planning pass.
struct Job<'a, 'p> {
    args: &'a File,
    host: &'a Host<'a>,
    plan: &'p mut Plan<'a>,
    times: Times,
    diff: Json,
}

impl Module for File {
    const UNDOABLE: bool = true;

    fn plan<'a>(&'a self, host: &'a Host, plan: &mut Plan<'a>) -> Result<()> {
        self.leave_odd_states_to_python()?;
        let state = self.state.unwrap_or(match disk::inspect(&self.path)?.as_ref().map(disk::state) {
            Some("link") => State::Link,
            Some("hard") => State::Hard,
            Some("directory") => State::Directory,
            None if self.recurse => State::Directory,
            _ => State::File,
        });
        if self.recurse && state != State::Directory {
            bail!("recurse option requires state to be 'directory'"; "path" => &self.path);
        }
        let source = self.src.as_ref().filter(|source| !source.as_str().is_empty());
        if source.is_some() && !matches!(state, State::Link | State::Hard) {
            bail!("src option requires state to be 'link' or 'hard'"; "path" => &self.path);
        }
        if host.check_mode() {
            self.attributes.warn_of_unknown_owners(host);
        }
        let usual = if state == State::Touch { Time::Now } else { Time::Preserve };
        let times = [
            read_time(host, &self.access_time, &self.access_time_format)?.unwrap_or(usual),
            read_time(host, &self.modification_time, &self.modification_time_format)?.unwrap_or(usual),
        ];
        let diff = json!({"before": {"path": self.path}, "after": {"path": self.path}});
        let mut job = Job { args: self, host, plan, times, diff };
        match state {
            State::Absent => job.absent(),
            State::Directory => job.directory(),
            State::File => job.file(),
            State::Hard => job.hard_link(source),
            State::Link => job.link(source),
            State::Touch => job.touch(),
        }?;
        if host.wants_diff() || host.rules.file_always_diffs {
            host.set("diff", job.diff);
        }
        Ok(())
    }
}

impl File {
    fn leave_odd_states_to_python(&self) -> Result<()> {
        let (path, source) = (&self.path, self.src.as_ref().filter(|source| !source.as_str().is_empty()));
        if path.symlink_metadata().is_err_and(|error| error.kind() == std::io::ErrorKind::PermissionDenied) {
            fall_back!("a path that this user may not look at");
        }
        match (self.state, source) {
            (Some(State::Touch), _) if path.is_symlink() && !path.exists() => fall_back!("touching a broken link"),
            (Some(State::Hard), Some(source)) if source.is_symlink() || source.is_dir() || path.is_symlink() => {
                fall_back!("a hard link to a directory or to a symbolic link, or in place of one")
            }
            (Some(State::Hard), Some(source)) if **source == **path => fall_back!("a hard link to itself"),
            (Some(State::Link | State::Hard | State::Touch), _) if path.as_str().ends_with('/') && !path.is_dir() => {
                fall_back!("a path that ends in a slash, for what is no directory")
            }
            (None, Some(_)) if path.is_dir() => fall_back!("src for a directory, without a state"),
            _ => Ok(()),
        }
    }

    fn target(&self, path: &HostPath) -> HostPath {
        if self.follow { path.followed() } else { path.clone() }
    }

    /// Gives something that was just made its attributes and times.
    fn finish(&self, writer: &Writer, path: &HostPath, times: Times) -> Result<()> {
        let target = self.target(path);
        self.attributes.apply_and_show(writer, &target)?;
        if target.exists() { set_times(writer, &target, times) } else { Ok(()) }
    }
}

impl<'a> Job<'a, '_> {
    fn show(&mut self, key: &str, before: impl Into<Json>, after: impl Into<Json>) {
        self.diff["before"][key] = before.into();
        self.diff["after"][key] = after.into();
    }

    fn converge(&mut self, path: &Path, shown: bool) -> Result<()> {
        let differences = self.args.attributes.converge(self.host, self.plan, path)?;
        if shown {
            differences.show(&mut self.diff);
        }
        let times = self.times;
        let Some(found) = (times != [Time::Preserve; 2]).then(|| path.metadata().ok()).flatten() else { return Ok(()) };
        let current = [("atime", found.atime(), found.atime_nsec()), ("mtime", found.mtime(), found.mtime_nsec())];
        let mut stale = false;
        for (wanted, (key, seconds, nanoseconds)) in times.into_iter().zip(current) {
            let after = match wanted {
                Time::At(at) if (at, 0) != (seconds, nanoseconds) => at as f64,
                Time::Now => jiff::Timestamp::now().as_microsecond() as f64 / 1e6,
                _ => continue,
            };
            stale = true;
            if shown {
                self.show(key, super::stat::seconds(seconds, nanoseconds), after);
            }
        }
        if stale {
            let path = path.to_owned();
            self.plan.change(move |writer| set_times(writer, &path, times));
        }
        Ok(())
    }

    fn absent(&mut self) -> Result<()> {
        let path = &self.args.path;
        self.host.set_all(json!({"path": path, "state": "absent"}));
        let Some(found) = disk::inspect(path)? else { return Ok(()) };
        self.show("state", disk::state(&found), "absent");
        if !found.is_dir() {
            self.plan.change(move |writer| {
                writer.record_path(path)?;
                removed(fs::remove_file(path)).context("unlinking failed")
            });
            return Ok(());
        }
        // With a final slash, a link to a directory looks like the directory, whose content would be lost.
        if path.components().as_path().is_symlink() {
            bail!("rmtree failed: Cannot call rmtree on a symbolic link");
        }
        if self.host.wants_diff() {
            let below = disk::descendants(path)?;
            let listed = |directories| {
                below.iter().filter(|e| e.1.is_dir() == directories).map(|e| e.0.to_text()).collect::<Json>()
            };
            self.diff["before"]["path_content"] = json!({"directories": listed(true), "files": listed(false)});
        }
        self.plan.change(move |writer| {
            writer.record_removal(path)?;
            removed(fs::remove_dir_all(path)).context("rmtree failed")
        });
        Ok(())
    }

    fn file(&mut self) -> Result<()> {
        let path = self.args.target(&self.args.path);
        let state = disk::inspect(&path)?.as_ref().map_or("absent", disk::state);
        if !matches!(state, "file" | "hard") {
            bail!("file ({path}) is {state}, cannot continue"; "path" => &path, "state" => state);
        }
        self.host.set("path", &path);
        self.converge(&path, true)
    }

    fn directory(&mut self) -> Result<()> {
        let (args, times, path) = (self.args, self.times, self.args.target(&self.args.path));
        self.host.set("path", &path);
        match disk::inspect(path.components().as_path())? {
            None => {
                self.show("state", "absent", "directory");
                self.plan.change(move |writer| {
                    args.attributes.make_directories(writer, &path).map_err(|failure| failure.with("path", &path))?;
                    set_times(writer, &path, times)
                });
                Ok(())
            }
            Some(_) if disk::inspect(&path)?.is_some_and(|found| found.is_dir()) => {
                self.converge(&path, true)?;
                if args.recurse { self.recurse(&path, &mut vec![disk::resolve(&path)]) } else { Ok(()) }
            }
            Some(found) => bail!("{path} already exists as a {}", disk::state(&found); "path" => &path),
        }
    }

    fn recurse(&mut self, directory: &Path, visited: &mut Vec<PathBuf>) -> Result<()> {
        for (path, found) in disk::descendants(directory)? {
            self.converge(&path, false)?;
            if !(found.is_symlink() && self.args.follow) {
                continue;
            }
            let target = disk::resolve(&path);
            if target.exists() && !visited.iter().any(|done| target.starts_with(done)) {
                self.converge(&target, false)?;
                if target.is_dir() {
                    visited.push(target.clone());
                    self.recurse(&target, visited)?;
                }
            }
        }
        Ok(())
    }

    fn touch(&mut self) -> Result<()> {
        let (args, times, path) = (self.args, self.times, &self.args.path);
        self.host.set("dest", path);
        let found = disk::inspect(path)?;
        self.show("state", found.as_ref().map_or("absent", disk::state), "touch");
        if found.is_some() {
            return self.converge(&args.target(path), true);
        }
        self.plan.change(move |writer| {
            writer.record_path(path)?;
            let created = fs::File::options().append(true).create(true).open(path);
            created.context("Error, could not touch target").map_err(|failure| failure.with("path", path))?;
            args.finish(writer, path, times).inspect_err(|_| drop(fs::remove_file(path)))
        });
        Ok(())
    }

    fn link(&mut self, source: Option<&'a HostPath>) -> Result<()> {
        let (args, path) = (self.args, &self.args.path);
        let (found, current) = (disk::inspect(path)?, fs::read_link(path).ok());
        let Some(target) = source.map(|source| source.as_str().to_path()).or_else(|| current.clone()) else {
            bail!("src is required for creating new symlinks"; "path" => path);
        };
        let is_known = source.is_some() || (args.follow && path.exists());
        self.host.set_all(json!({"dest": path, "src": is_known.then(|| target.to_text())}));
        let absolute = disk::parent(path).join(&target);
        let refuse = |message: String| Err(Failure::new(message).with("path", path).with("src", target.to_text()));
        match found.as_ref().map(disk::state) {
            _ if !args.force && source.is_some() && !absolute.exists() => {
                let hint = "use \"force=yes\" if you really want to create the link";
                return refuse(format!("src file does not exist, {hint}: {}", absolute.to_text()));
            }
            Some(state @ ("directory" | "file" | "hard")) if !args.force => {
                return refuse(format!("refusing to convert from {state} to symlink for {path}"));
            }
            Some("directory") if !disk::names(path).is_empty() => {
                return refuse(format!("the directory {path} is not empty, refusing to convert it"));
            }
            _ => {}
        }
        if args.follow && !absolute.exists() {
            self.host.warn(
                "Cannot set fs attributes on a non-existent symlink target. \
                 follow should be set to False to avoid this.",
            );
        }
        match current {
            Some(current) if current.as_os_str() == target.as_os_str() => {
                return self.converge(&args.target(path), true);
            }
            Some(current) => self.show("src", current.to_text(), target.to_text()),
            None => self.show("state", found.as_ref().map_or("absent", disk::state), "link"),
        }
        self.replace(path.clone(), move |at| symlink(&target, at));
        Ok(())
    }

    fn hard_link(&mut self, source: Option<&'a HostPath>) -> Result<()> {
        let path = match source.and_then(|source| source.file_name()) {
            Some(name) if self.args.path.is_dir() => self.args.path.child(name),
            _ => self.args.path.clone(),
        };
        self.host.set_all(json!({"dest": path, "src": source}));
        let found = disk::inspect(&path)?;
        let state = found.as_ref().map_or("absent", disk::state);
        let Some(source) = source else {
            if state != "hard" {
                bail!("src is required for creating new hardlinks");
            }
            return self.converge(&path, true);
        };
        let refuse = |message: &str| Err(Failure::new(message).with("dest", &path).with("src", source));
        let Some(original) = disk::inspect(&self.args.target(source))? else { return refuse("src does not exist") };
        let same = |found: &Metadata| (found.dev(), found.ino()) == (original.dev(), original.ino());
        match state {
            _ if found.as_ref().is_some_and(same) => return self.converge(&path, true),
            "hard" if !self.args.force => return refuse("Cannot link, different hard link exists at destination"),
            "file" | "directory" if !self.args.force => {
                return refuse(&format!("Cannot link, {state} exists at destination"));
            }
            _ => self.show("state", state, "hard"),
        }
        let source = self.args.target(source);
        self.replace(path, move |at| fs::hard_link(&source, at));
        Ok(())
    }

    /// Makes a link under another name and renames it, so that the path is never missing.
    fn replace(&mut self, path: HostPath, make: impl Fn(&Path) -> std::io::Result<()> + 'a) {
        let (args, times) = (self.args, self.times);
        self.plan.change(move |writer| {
            writer.record_path(&path)?;
            let link = || {
                let made = tempfile::Builder::new().prefix(".callsheet").make_in(disk::parent(&path), make)?;
                if path.is_dir() && !path.is_symlink() {
                    fs::remove_dir(&path)?;
                }
                made.persist(&path).map_err(|error| error.error)
            };
            link().context("Error while linking").map_err(|failure| failure.with("path", &path))?;
            args.finish(writer, &path, times)
        });
    }
}

/// Another task may have been quicker.
fn removed(outcome: std::io::Result<()>) -> std::io::Result<()> {
    outcome.or_else(|error| if error.kind() == std::io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

fn read_time(host: &Host, text: &Option<String>, format: &str) -> Result<Option<Time>> {
    let parse = |text: &str| {
        let time = jiff::fmt::strtime::parse(format, text)?;
        // As in Python, what the format leaves out is that of 1 January 1900.
        let partial =
            || jiff::civil::Date::new(time.year().unwrap_or(1900), time.month().unwrap_or(1), time.day().unwrap_or(1));
        let local = time.to_date().or_else(|_| partial())?.to_datetime(time.to_time().unwrap_or_default());
        host.time_zone().to_timestamp(local).map(|stamp| Time::At(stamp.as_second()))
    };
    let read = |text: &str| match text {
        "preserve" => Ok(Time::Preserve),
        "now" => Ok(Time::Now),
        _ => parse(text).context(format_args!("Error while obtaining timestamp for time {text} using format {format}")),
    };
    text.as_deref().map(read).transpose()
}

fn set_times(writer: &Writer, path: &Path, times: Times) -> Result<()> {
    if times == [Time::Preserve; 2] {
        return Ok(());
    }
    writer.record_attributes(&disk::resolve(path))?;
    let [last_access, last_modification] = times.map(|time| match time {
        Time::Preserve => Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT },
        Time::Now => Timespec { tv_sec: 0, tv_nsec: UTIME_NOW },
        Time::At(tv_sec) => Timespec { tv_sec, tv_nsec: 0 },
    });
    utimensat(CWD, path, &Timestamps { last_access, last_modification }, AtFlags::empty())
        .context("Error while updating modification or access time")
}
