use crate::disk::{self, Attributes, Encoding, TextFile, WriteOptions};
use crate::facts::mounts::unescape;
use crate::host::Command;
use crate::prelude::*;

choices!(State {
    Absent = "absent", AbsentFromFstab = "absent_from_fstab", Mounted = "mounted", Present = "present",
    Unmounted = "unmounted", Remounted = "remounted", Ephemeral = "ephemeral",
});

/// Keeps a file system in `fstab`, mounted, both or neither.
#[derive(Args)]
pub(crate) struct Mount {
    /// The mount point.
    #[arg(alias = "name")]
    path: HostPath,
    /// `present` and `absent_from_fstab` touch only the table; `unmounted`, `remounted` and `ephemeral` only the mount.
    state: State,
    /// The device or export.
    src: Option<HostPath>,
    /// The file system's type.
    fstype: Option<String>,
    /// The mount options.
    opts: Option<String>,
    /// Mask `opts` in results.
    opts_no_log: bool,
    /// The table's `dump` field.
    #[arg(default = "0")]
    dump: String,
    /// The table's `passno` field.
    #[arg(default = "0")]
    passno: String,
    /// Mount it at boot; otherwise `noauto` is added.
    #[arg(default = "true")]
    boot: bool,
    /// Another table than `/etc/fstab`.
    fstab: Option<String>,
    /// Keep a timestamped copy of the old table.
    backup: bool,
}

#[derive(Clone, Copy)]
enum Step {
    Mount,
    Remount,
    Unmount,
}

fn escape(field: &str) -> String {
    field
        .replace('\\', "\\134")
        .replace(' ', "\\040")
        .replace('&', "\\046")
        .replace('\t', "\\011")
        .replace('\n', "\\012")
}

/// Containers may have the table mounted, so that it can't be replaced.
fn table_attributes() -> Attributes {
    let mut attributes = Attributes::default();
    attributes.unsafe_writes = true;
    attributes
}

fn run(command: &Command, verb: &str, path: &HostPath) -> Result<()> {
    let output = command.run()?;
    if output.ok() { Ok(()) } else { bail!("Error {verb} {path}: {}{}", output.stdout, output.stderr) }
}

impl Module for Mount {
    const UNDOABLE: bool = true;
    const SLOT: SlotUse = SlotUse::ToChange;

    fn plan<'a>(&'a self, host: &'a Host, plan: &mut Plan<'a>) -> Result<()> {
        if matches!(self.state, State::Mounted | State::Present | State::Ephemeral) {
            needed(&self.src, &format!("state is {}", self.state), "src")?;
            needed(&self.fstype, &format!("state is {}", self.state), "fstype")?;
        }
        self.opts.iter().filter(|_| self.opts_no_log).for_each(|opts| host.keep_secret(opts));
        self.report(host);
        let (path, mut source) = (&self.path, self.mounted_source());
        match self.state {
            // A link is no mount point, whatever is mounted where it leads.
            State::Unmounted | State::Absent if path.is_symlink() => source = None,
            // Remounting can't give a bind mount another source, so the new one goes on top.
            State::Mounted if self.is_bind() => source = source.filter(|source| self.is_source(source)),
            _ => {}
        }
        let unmount = move |writer: &Writer| {
            self.record(writer, Step::Unmount)?;
            run(&writer.tool("umount")?.arg(path), "unmounting", path)
        };
        match self.state {
            State::Present | State::AbsentFromFstab => drop(self.edit_table(host, plan)?),
            State::Unmounted if source.is_some() => plan.change(unmount),
            State::Unmounted => {}
            State::Remounted => plan.change(|writer| self.remount(writer)),
            State::Absent if self.edit_table(host, plan)?.is_some() => plan.change(move |writer| {
                source.map_or(Ok(()), |_| unmount(writer))?;
                writer.record_outcome()?;
                writer.record_path(path)?;
                if path.exists() { fs::remove_dir(path).context(format_args!("Error rmdir {path}")) } else { Ok(()) }
            }),
            State::Absent => {}
            State::Ephemeral => match source {
                None => plan.change(|writer| self.mount(writer)),
                Some(source) if self.is_source(&source) => plan.change(|writer| self.remount(writer)),
                Some(_) => {
                    bail!("Ephemeral mount point is already mounted with a different source than the specified one.")
                }
            },
            State::Mounted => {
                let old = self.edit_table(host, plan)?;
                if old.is_some() || source.is_none() {
                    plan.change(move |writer| {
                        let outcome = if source.is_some() { self.remount(writer) } else { self.mount(writer) };
                        // An entry that does not work could keep the host from booting.
                        if let Some(old) = old.filter(|_| outcome.is_err()) {
                            writer.write(
                                &self.table(writer).followed(),
                                &old,
                                &table_attributes(),
                                &WriteOptions::default(),
                            )?;
                        }
                        outcome
                    });
                }
            }
        }
        Ok(())
    }
}

impl Mount {
    fn table(&self, host: &Host) -> HostPath {
        host.path(self.fstab.as_deref().unwrap_or("/etc/fstab"))
    }

    fn options(&self) -> String {
        format!("{}{}", self.opts.as_deref().unwrap_or("defaults"), if self.boot { "" } else { ",noauto" })
    }

    fn is_bind(&self) -> bool {
        self.options().split(',').any(|option| option == "bind" || option == "rbind")
            && self.src.as_ref().is_some_and(|source| source.exists())
    }

    fn report(&self, host: &Host) {
        let keys = json!({
            "name": self.path, "src": self.src, "fstype": self.fstype, "opts": self.options(), "dump": self.dump,
            "passno": self.passno, "fstab": self.table(host), "boot": if self.boot { "yes" } else { "no" },
            "backup_file": "",
        });
        host.set_all(object(keys).into_iter().filter(|(_, value)| !value.is_null()).collect());
    }

    /// The device or export that is mounted on the path.
    fn mounted_source(&self) -> Option<String> {
        let (point, table) = (disk::resolve(&self.path), disk::read_trimmed("/proc/self/mountinfo")?);
        let source = |line: &str| {
            let source = line.split_once(" - ")?.1.split(' ').nth(1)?;
            (unescape(line.split(' ').nth(4)?).to_path() == point).then(|| unescape(source))
        };
        table.lines().rev().find_map(source)
    }

    fn is_source(&self, source: &str) -> bool {
        let identity = |path: &Path| path.metadata().ok().map(|found| (found.dev(), found.ino()));
        let backing = source
            .strip_prefix("/dev/")
            .and_then(|name| disk::read_trimmed(format!("/sys/block/{name}/loop/backing_file")));
        self.src.as_ref().is_some_and(|wanted| {
            let names = [Some(source), backing.as_deref()];
            let named = names
                .into_iter()
                .flatten()
                .any(|name| name == wanted.as_str() || name.to_path() == disk::resolve(wanted));
            named || identity(wanted).is_some_and(|bound| Some(bound) == identity(&self.path))
        })
    }

    /// Returns the old table if it is to change.
    fn edit_table(&self, host: &Host, plan: &mut Plan) -> Result<Option<Vec<u8>>> {
        let file = TextFile::open(host, plan, &self.table(host), Encoding::Utf8)?;
        let Some(new) = self.edited(&file.text)? else { return Ok(None) };
        if host.wants_diff() {
            host.set("diff", file.plain_diff(&new));
        }
        file.write(plan, &new, &table_attributes(), &WriteOptions::backup(self.backup))?;
        Ok(Some(crate::text::encode(&file.text)))
    }

    fn edited(&self, text: &str) -> Result<Option<String>> {
        let (source, options) = (self.src.as_ref().map(HostPath::as_str), self.options());
        let wanted = [
            source.unwrap_or_default(),
            self.path.as_str(),
            self.fstype.as_deref().unwrap_or_default(),
            &options,
            &self.dump,
            &self.passno,
        ];
        let (line, keep) = (wanted.map(escape).join(" ") + "\n", matches!(self.state, State::Present | State::Mounted));
        let (mut new, mut found) = (String::new(), false);
        for old in text.split_inclusive('\n') {
            let fields: Vec<String> = old.split_whitespace().map(unescape).collect();
            // Swap areas share the mount point `none`, and are told apart by their source.
            let other_swap =
                || fields[1] == "none" && fields[2] == "swap" && source.is_some_and(|source| source != fields[0]);
            let ours = fields.len() >= 4 && !fields[0].starts_with('#') && fields[1] == wanted[1] && !other_swap();
            if ours && (fields.len() != 6 || old.contains('#') || (found && keep)) {
                fall_back!("an entry that is repeated, is short or has a comment");
            }
            found |= ours;
            if !ours || (keep && fields == wanted) {
                new += old;
            } else if keep {
                new += &line;
            }
        }
        if keep && !found {
            new.extend([if new.is_empty() || new.ends_with('\n') { "" } else { "\n" }, &line]);
        }
        if keep && new != text && !new.ends_with('\n') {
            new.push('\n');
        }
        Ok((new != text).then_some(new))
    }

    fn command<'a>(&self, writer: &'a Writer, options: Option<String>) -> Result<Command<'a>> {
        let mount = writer.tool("mount")?;
        let mount = match self.state {
            State::Ephemeral => mount
                .option("-t", self.fstype.as_ref())
                .option("-o", options)
                .args(self.src.as_ref().map(HostPath::as_str)),
            _ => mount.option("-o", options).option("-T", self.fstab.as_ref()),
        };
        Ok(mount.arg(&self.path))
    }

    fn mount(&self, writer: &Writer) -> Result<()> {
        let made: Vec<&Path> = self.path.ancestors().take_while(|directory| !directory.exists()).collect();
        if !made.is_empty() {
            writer.record_directories(&self.path)?;
            fs::create_dir_all(&self.path).context(format_args!("Error making dir {}", self.path))?;
            // The mount is about to hide the new directory.
            writer.record_outcome()?;
        }
        self.record(writer, Step::Mount)?;
        let options = Some(self.options()).filter(|options| self.state == State::Ephemeral && options != "defaults");
        run(&self.command(writer, options)?, "mounting", &self.path)
            .inspect_err(|_| made.iter().for_each(|directory| drop(fs::remove_dir(directory))))
    }

    fn record(&self, writer: &Writer, step: Step) -> Result<()> {
        if !writer.is_recording() {
            return Ok(());
        }
        let point = disk::resolve(&self.path);
        let name = format!("the mount on {}", point.to_text());
        let show =
            writer.tool("findmnt")?.args(["--raw", "--noheadings", "--output=SOURCE,FSTYPE,OPTIONS", "--mountpoint"]);
        let (show, mount) = (show.arg(&point), writer.tool("mount")?);
        let shown = show.run()?.stdout;
        let back = match (step, &shown.lines().last().unwrap_or_default().split(' ').collect::<Vec<_>>()[..]) {
            (Step::Mount, _) => writer.tool("umount")?,
            // Given a source too, `mount` takes no options from the table.
            (Step::Remount, [source, _, options]) => mount.args(["-o", &format!("remount,{options}"), source]),
            // A bind mount shows its directory in brackets, and an unusual character as an escape.
            (Step::Unmount, [source, kind, options]) if !shown.contains(['[', '\\']) && !kind.ends_with("mpfs") => {
                mount.args(["-t", kind, "-o", options, source])
            }
            _ => return writer.record_irreversible(&name, "what was mounted there can't be mounted again"),
        };
        writer.record_setting(&name, || Ok([show, back.arg(&point)]))
    }

    fn remount(&self, writer: &Writer) -> Result<()> {
        self.record(writer, Step::Remount)?;
        let given = Some(self.options()).filter(|opts| self.state != State::Mounted && opts != "defaults");
        let options = given.as_ref().map_or("remount".into(), |opts| format!("remount,{opts}"));
        match run(&self.command(writer, Some(options))?, "remounting", &self.path) {
            // Mounting afresh would take the table's options, not the given ones.
            Err(_) if given.is_none() || self.state == State::Ephemeral => {
                run(&writer.tool("umount")?.arg(&self.path), "unmounting", &self.path)?;
                self.mount(writer)
            }
            outcome => outcome,
        }
    }
}
