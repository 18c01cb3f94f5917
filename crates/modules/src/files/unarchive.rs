use std::collections::BTreeSet;
use std::io::Read;
use std::path::Component;

use super::archives::{Archive, Format, Selection};
use super::source::Source;
use crate::disk::Attributes;
use crate::net::http;
use crate::prelude::*;

/// Where the word `ustar` ends in a tar archive.
const TAR_MAGIC_END: u64 = 262;

/// Unpacks a tar or zip archive, with the host's `tar` or `unzip`, unless its content is there already.
#[derive(Args)]
pub(crate) struct Unarchive {
    /// The archive. With `remote_src` it may be a URL.
    src: Option<HostPath>,
    /// The directory to unpack in, which must exist.
    dest: HostPath,
    /// `src` is on the host.
    _remote_src: bool,
    /// The opposite of `remote_src`.
    #[arg(default = "true")]
    _copy: bool,
    /// Skip the task if this path exists.
    creates: Option<HostPath>,
    /// Return the members' names as `files`.
    list_files: bool,
    #[arg(flatten)]
    selection: Selection,
    /// Check the certificate of a URL's server.
    #[arg(default = "true")]
    validate_certs: bool,
    /// Decrypt a vaulted source.
    #[arg(default = "true")]
    _decrypt: bool,
    /// No effect.
    _io_buffer_size: Option<usize>,
    #[arg(flatten)]
    attributes: Attributes,
    /// The archive, from the controller.
    #[arg(name = "_offer")]
    offer: Option<usize>,
    /// Its name there.
    #[arg(name = "_original_basename")]
    basename: Option<String>,
}

impl Module for Unarchive {
    const UNDOABLE: bool = true;

    fn plan<'a>(&'a self, host: &'a Host, plan: &mut Plan<'a>) -> Result<()> {
        if let Some(path) = self.creates.as_ref().filter(|path| path.exists()) {
            host.set_all(json!({"skipped": true, "msg": format!("skipped, since {path} exists")}));
            return Ok(());
        }
        if !self.dest.is_dir() {
            bail!("dest '{}' must be an existing dir", self.dest; "_ansible_aborted" => host.rules.missing_dest_aborts);
        }
        if !self.dest.as_str().starts_with('/') {
            let absolute = std::path::absolute(&self.dest).at("find", &self.dest)?.to_text();
            host.warn(format!("Relative destination path '{}' was resolved to absolute path '{absolute}'.", self.dest));
        }
        let (path, scratch) = self.obtain(host)?;
        let mut start = Vec::new();
        fs::File::open(&path).and_then(|file| file.take(TAR_MAGIC_END).read_to_end(&mut start)).at("read", &path)?;
        if start.is_empty() {
            bail!("Invalid archive '{path}', the file is 0 bytes");
        }
        let (format, handler) = Format::detect(host, &path, &start);
        if format == Format::Tar && host.check_mode() {
            let message = "remote module (unarchive) does not support check mode when using gtar";
            host.set_all(json!({"skipped": true, "msg": message}));
            return Ok(());
        }
        host.set_all(json!({"handler": handler, "dest": self.dest, "src": path}));
        let archive = Archive::new(host, format, &path, &self.dest, &self.selection)?;
        let comparison = archive.compare(&self.attributes)?;
        if self.list_files {
            host.set("files", comparison.members.clone());
        }
        let spared: std::collections::HashSet<_> = comparison.spared.iter().collect();
        let unpacked = comparison.members.iter().filter(|member| !spared.contains(member));
        let paths = self.paths_of(&Vec::from_iter(unpacked.cloned()));
        if comparison.differences.is_empty() {
            return paths.iter().try_for_each(|path| self.attributes.converge(host, plan, path).map(drop));
        }
        self.attributes.ids(host)?;
        if host.wants_diff() {
            host.set("diff", json!({"prepared": comparison.differences}));
        }
        plan.change(move |writer| {
            self.record(writer, &paths)?;
            archive.extract(writer, &comparison.spared, &self.attributes)?;
            drop(scratch);
            // A member may be a new hard link to a file that was there, whose attributes are then to be recorded too.
            writer.record_outcome()?;
            paths.iter().try_for_each(|path| self.attributes.apply(writer, path))
        });
        Ok(())
    }
}

impl Unarchive {
    /// The archive as a file on the host, and the scratch directory that holds it if it had to be brought.
    fn obtain(&self, host: &Host) -> Result<(HostPath, Option<crate::temporary::TempDir>)> {
        let bring = |name: &str, fill: &dyn Fn(&mut fs::File) -> Result<()>| {
            let scratch = host.temp_dir()?;
            let path = scratch.path().join(name.to_path().file_name().unwrap_or("source".as_ref()));
            fill(&mut fs::File::create(&path).at("write", &path)?)?;
            Ok((path.into(), Some(scratch)))
        };
        match (self.offer, &self.src) {
            (Some(offer), _) => {
                bring(self.basename.as_deref().unwrap_or_default(), &|file| Source::Offer(offer).write_to(host, file))
            }
            (_, Some(source)) if source.exists() => Ok((source.clone(), None)),
            (_, Some(url)) if url.as_str().contains("://") => {
                bring("source", &|file| http::download(host, url.as_str(), self.validate_certs, file))
            }
            (_, Some(source)) => bail!("Source '{source}' does not exist"),
            (None, None) => bail!("src (or content) and dest are required"),
        }
    }

    /// Records the members, and the directories that they imply.
    fn record(&self, writer: &Writer, paths: &BTreeSet<PathBuf>) -> Result<()> {
        if let Some(option) = self.selection.option_with_unknown_effects() {
            writer.record_irreversible(self.dest.as_str(), &format!("what `{option}` has changed is not known"))?;
        }
        let dest = crate::disk::resolve(&self.dest);
        let implied = paths.iter().flat_map(|path| path.ancestors().take_while(|path| path.starts_with(&dest)));
        writer.record_paths(implied.collect::<BTreeSet<_>>())
    }

    /// What gets the attributes: the members, and the top directories that they imply.
    fn paths_of(&self, members: &[String]) -> BTreeSet<PathBuf> {
        let members: Vec<PathBuf> = members.iter().map(|name| name.trim_start_matches('/').to_path()).collect();
        let inside = members
            .iter()
            .map(PathBuf::as_path)
            .filter(|name| !name.components().any(|part| part == Component::ParentDir));
        let with_top = inside.flat_map(|name| name.iter().next().map(Path::new).into_iter().chain([name]));
        let dest = crate::disk::resolve(&self.dest);
        with_top.map(|name| dest.join(name).components().collect()).collect()
    }
}
