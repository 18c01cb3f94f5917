use super::dpkg;
use crate::disk::{self, Attributes, WriteOptions};
use crate::prelude::*;
use crate::text::{decode, encode};

const MAIN_LIST: &str = "/etc/apt/sources.list";
const LIST_DIRECTORY: &str = "/etc/apt/sources.list.d";

/// Keeps a one-line source in apt's lists.
#[derive(Args)]
pub(crate) struct AptRepository {
    /// The line. A `ppa:` goes to Python.
    repo: String,
    /// Whether it should be there.
    #[arg(default = "present")]
    state: Presence,
    /// The name of a new source's file, without `.list`; made from its URL when omitted.
    filename: Option<String>,
    /// The mode of the file that the line goes into.
    mode: Option<Json>,
    /// Refresh the package lists after a change, and undo the change if that fails.
    #[arg(default = "true", alias = "update-cache")]
    update_cache: bool,
    #[arg(flatten)]
    retries: dpkg::Retries,
    /// The release, for a PPA.
    _codename: Option<String>,
    /// Check certificates, for a PPA.
    #[arg(default = "true")]
    _validate_certs: bool,
    /// No effect: no Python library is needed.
    #[arg(default = "true")]
    _install_python_apt: bool,
}

/// A line's source with single spaces, and whether it is enabled.
fn source(line: &str) -> Option<(String, bool)> {
    let disabled = line.trim_start().strip_prefix('#');
    let words: Vec<&str> = disabled.unwrap_or(line).split('#').next()?.split_whitespace().collect();
    matches!(words[..], ["deb" | "deb-src", _, ..]).then(|| (words.join(" "), disabled.is_none()))
}

/// A file's text before and after; empty where there is no file.
struct Edit {
    path: PathBuf,
    old: String,
    new: String,
}

impl Module for AptRepository {
    const UNDOABLE: bool = true;
    const SLOT: SlotUse = SlotUse::ToChange;

    fn plan<'a>(&'a self, host: &'a Host, plan: &mut Plan<'a>) -> Result<()> {
        let Some((wanted, true)) = source(&self.repo) else { bail!("Invalid repository string: {}", self.repo) };
        plan.lock_for_edit(host, Path::new("/var/lib/dpkg/status"))?;
        let edits = self.edits(&wanted)?;
        let paths =
            |chosen: fn(&&Edit) -> bool| edits.iter().filter(chosen).map(|edit| edit.path.to_text()).collect::<Json>();
        let (added, removed) = (paths(|edit| edit.old.is_empty()), paths(|edit| edit.new.is_empty()));
        host.set_all(json!({"repo": self.repo, "state": self.state.to_string()}));
        host.set_all(json!({"sources_added": added, "sources_removed": removed}));
        if edits.is_empty() {
            return Ok(());
        }
        if host.wants_diff() {
            let diff = |Edit { path, old, new }: &Edit| {
                let [from, to] =
                    [old, new].map(|text| if text.is_empty() { "/dev/null".into() } else { path.to_text() });
                json!({"before": old, "after": new, "before_header": from, "after_header": to})
            };
            host.set("diff", edits.iter().map(diff).collect::<Json>());
        }
        plan.change(move |writer| {
            edits.iter().try_for_each(|edit| self.store(writer, &edit.path, &edit.new))?;
            if !self.update_cache {
                return Ok(());
            }
            dpkg::update_lists(writer, &self.retries, 0).or_else(|failure| {
                edits.iter().try_for_each(|edit| self.store(writer, &edit.path, &edit.old))?;
                Err(failure)
            })
        });
        Ok(())
    }

    fn unsupported(args: &Map) -> Option<String> {
        args.get("repo")?.as_str()?.starts_with("ppa:").then(|| "PPAs".into())
    }
}

impl AptRepository {
    fn store(&self, writer: &Writer, path: &Path, text: &str) -> Result<()> {
        if text.is_empty() {
            return writer.remove_file(path);
        }
        writer.create_directories(Path::new(LIST_DIRECTORY))?;
        let given = self.mode.clone().filter(|_| self.state == Presence::Present);
        let mode = given.or_else(|| (!path.exists()).then(|| 0o644.into()));
        writer
            .write(
                &disk::resolve(path),
                &encode(text),
                &Attributes::default().with_mode(mode),
                &WriteOptions::default(),
            )
            .map(drop)
    }

    fn file_for(&self, wanted: &str) -> PathBuf {
        let address =
            wanted.rsplit_once("] ").map_or_else(|| wanted.split(' ').nth(1), |(_, rest)| rest.split(' ').next());
        let address = address
            .unwrap_or_default()
            .rsplit("://")
            .next()
            .and_then(|rest| rest.rsplit('@').next())
            .unwrap_or_default();
        let words: Vec<&str> =
            address.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
        Path::new(LIST_DIRECTORY)
            .join(format!("{}.list", self.filename.clone().unwrap_or_else(|| words.join("_"))).to_os())
    }

    fn edits(&self, wanted: &str) -> Result<Vec<Edit>> {
        let lists = disk::names(LIST_DIRECTORY).into_iter().filter(|name| name.ends_with(".list"));
        let paths = [PathBuf::from(MAIN_LIST)]
            .into_iter()
            .chain(lists.map(|name| Path::new(LIST_DIRECTORY).join(name.to_os())));
        let read = |path: &Path| Ok(decode(&disk::read(path)?.unwrap_or_default()));
        let (mut edits, mut found) = (Vec::new(), false);
        for path in paths {
            let (old, mut new) = (read(&path)?, String::new());
            for line in old.split_inclusive('\n') {
                let enabled = source(line).filter(|(known, _)| known == wanted).map(|(_, enabled)| enabled);
                found |= enabled.is_some();
                new += match (enabled, self.state) {
                    (Some(true), Presence::Absent) => "",
                    (Some(false), Presence::Present) => line.trim_start_matches([' ', '\t', '#']),
                    _ => line,
                };
            }
            edits.extend((new != old).then_some(Edit { path, old, new }));
        }
        if !found && self.state == Presence::Present {
            let path = self.file_for(wanted);
            let old = read(&path)?;
            let new = format!("{old}{}{}\n", if old.is_empty() || old.ends_with('\n') { "" } else { "\n" }, wanted);
            edits.push(Edit { path, old, new });
        }
        Ok(edits)
    }
}
