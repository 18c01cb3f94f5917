use super::source::Source;
use crate::disk::{Algorithm, Attributes, WriteOptions};
use crate::pattern::Pattern;
use crate::prelude::*;
use crate::text::{decode, encode, non_empty};

/// Joins the files of a directory, in the order of their names.
#[derive(Args)]
pub(crate) struct Assemble {
    /// The directory of fragments.
    src: HostPath,
    /// The file to write.
    dest: HostPath,
    /// Take only names in which this is found.
    regexp: Option<String>,
    /// Leave out names that start with a dot.
    ignore_hidden: bool,
    /// A line to put between fragments.
    delimiter: Option<String>,
    /// `src` is on the host.
    #[arg(default = "true")]
    _remote_src: bool,
    /// Decrypt vaulted fragments on the controller.
    #[arg(default = "true")]
    _decrypt: bool,
    #[arg(flatten)]
    write_options: WriteOptions,
    #[arg(flatten)]
    attributes: Attributes,
    #[arg(flatten)]
    diff_limit: super::source::DiffLimit,
}

impl Module for Assemble {
    const UNDOABLE: bool = true;

    fn plan<'a>(&'a self, host: &'a Host, plan: &mut Plan<'a>) -> Result<()> {
        if host.check_mode() && !host.rules.assembles_in_check_mode {
            host.set_all(json!({"skipped": true, "msg": "This action (assemble) does not support check mode."}));
            return Ok(());
        }
        if !self.src.is_dir() {
            bail!("Source ({}) {}", self.src, if self.src.exists() { "is not a directory" } else { "does not exist" });
        }
        let content = self.joined()?;
        let md5 = Algorithm::Md5.of(&mut &content[..]).ok();
        let source = Source::Bytes(content.clone());
        let checksum = source.checksum(host)?;
        host.set_all(json!({"src": self.src, "dest": self.dest, "checksum": checksum, "md5sum": md5, "msg": "OK"}));
        if source.is_at(host, &checksum, &self.dest.followed())? {
            return self.attributes.converge(host, plan, &self.dest).map(drop);
        }
        if host.wants_diff() {
            host.set("diff", source.diff(host, self.src.as_str(), &self.dest, &self.diff_limit)?);
        }
        self.write_options.request_slot(plan);
        plan.change(move |writer| {
            if let Some(backup) = writer.write(&self.dest, &content, &self.attributes, &self.write_options)? {
                writer.set("backup_file", backup);
            }
            Ok(())
        });
        Ok(())
    }
}

impl Assemble {
    fn fragments(&self) -> Result<Vec<PathBuf>> {
        let (pattern, mut chosen) = (Pattern::new(self.regexp.as_deref().unwrap_or_default())?, Vec::new());
        for entry in fs::read_dir(&self.src).at("list", &self.src)? {
            let entry = entry.at("list", &self.src)?;
            let (name, path) = (decode(entry.file_name().as_encoded_bytes()), entry.path());
            if path.is_file() && !(self.ignore_hidden && name.starts_with('.')) && pattern.search(&name)?.is_some() {
                chosen.push(path);
            }
        }
        chosen.sort();
        Ok(chosen)
    }

    fn joined(&self) -> Result<Vec<u8>> {
        let escapes = [("\\n", "\n"), ("\\t", "\t"), ("\\r", "\r")];
        let unescape = |piece: &str| escapes.iter().fold(piece.to_owned(), |text, (from, to)| text.replace(from, to));
        let delimiter =
            non_empty(&self.delimiter).map(|text| text.split("\\\\").map(unescape).collect::<Vec<_>>().join("\\"));
        let (mut content, mut ended) = (Vec::new(), None);
        for path in self.fragments()? {
            if ended == Some(false) {
                content.push(b'\n');
            }
            if let Some(delimiter) = ended.and(delimiter.as_ref()) {
                content.extend(encode(delimiter).into_iter().chain((!delimiter.ends_with('\n')).then_some(b'\n')));
            }
            let fragment = fs::read(&path).at("read", &path)?;
            ended = Some(fragment.ends_with(b"\n"));
            content.extend(fragment);
        }
        Ok(content)
    }
}
