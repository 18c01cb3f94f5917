//! Editing a text file: lock it, read it, and plan to write it back if the text differs.

use super::{Attributes, WriteOptions, parent, read};
use crate::args::Arg;
use crate::prelude::*;
use crate::{Kind, text};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Encoding {
    Utf8,
    Latin1,
}

impl Encoding {
    fn named(name: &str) -> Option<Self> {
        match name.to_lowercase().replace(['-', '_'], "").as_str() {
            "utf8" => Some(Self::Utf8),
            "latin1" | "iso88591" => Some(Self::Latin1),
            _ => None,
        }
    }

    /// For [`Module::unsupported`].
    pub fn unsupported(args: &Map) -> Option<String> {
        let name = args.get("encoding")?.as_str()?;
        Self::named(name).is_none().then(|| format!("the encoding {name}"))
    }

    pub fn decode(self, bytes: &[u8]) -> String {
        match self {
            Self::Utf8 => text::decode(bytes),
            Self::Latin1 => bytes.iter().copied().map(char::from).collect(),
        }
    }

    fn encode(self, text: &str) -> Result<Vec<u8>> {
        match self {
            Self::Utf8 => Ok(text::encode(text)),
            Self::Latin1 => {
                let byte = |character| callsheet_bytes::unescape(character).map_or(u8::try_from(character), Ok);
                text.chars().map(|character| byte(character).context("The text does not fit Latin-1")).collect()
            }
        }
    }
}

impl Arg for Encoding {
    const KIND: Kind = Kind::Text;
    const DEFAULT: Option<&'static str> = Some("utf-8");

    fn from_json(value: Json, _: &Host) -> Option<Self> {
        Self::named(value.as_str()?)
    }
}

pub(crate) struct TextFile {
    pub path: HostPath,
    /// Where the content is: `path`, or what it links to.
    target: HostPath,
    pub exists: bool,
    /// Empty if the file does not exist.
    pub text: String,
    encoding: Encoding,
    /// The key under which the result names a backup.
    pub backup_key: &'static str,
    /// The path that a backup is named after.
    pub backup_of: HostPath,
}

impl TextFile {
    pub fn open(host: &Host, plan: &mut Plan, path: &HostPath, encoding: Encoding) -> Result<Self> {
        if path.is_dir() {
            bail!("Path {path} is a directory !"; "rc" => 256);
        }
        plan.lock_for_edit(host, path)?;
        let bytes = read(path)?;
        let (exists, text) = (bytes.is_some(), encoding.decode(&bytes.unwrap_or_default()));
        Ok(Self {
            path: path.clone(),
            target: path.followed(),
            exists,
            text,
            encoding,
            backup_key: "backup_file",
            backup_of: path.clone(),
        })
    }

    /// For the modules that read a file as Python reads text, and so write it back with plain line ends.
    pub fn with_universal_newlines(self, wanted: bool) -> Self {
        if wanted { Self { text: text::universal_newlines(&self.text), ..self } } else { self }
    }

    /// For the modules that make no directories.
    pub fn in_existing_directory(self) -> Result<Self> {
        if !parent(&self.target).is_dir() {
            fall_back!("a file in a directory that does not exist");
        }
        Ok(self)
    }

    /// Has a new text replace a link, not the file it leads to.
    pub fn unfollowed(self) -> Self {
        Self { target: self.path.clone(), ..self }
    }

    /// The diff to `new`, with empty texts outside diff mode.
    pub fn diff(&self, host: &Host, new: &str) -> Json {
        let shown = |text: &str| if host.wants_diff() { text.to_owned() } else { String::new() };
        let header = format!("{} (content)", self.path);
        json!({"before": shown(&self.text), "after": shown(new), "before_header": header, "after_header": header})
    }

    /// The diff to `new`, headed by the bare path.
    pub fn plain_diff(&self, new: &str) -> Json {
        json!({"before": self.text, "after": new, "before_header": self.path, "after_header": self.path})
    }

    /// Plans to write `new`, making missing directories.
    pub fn write<'a>(
        &self,
        plan: &mut Plan<'a>,
        new: &str,
        attributes: &Attributes,
        options: &WriteOptions,
    ) -> Result<()> {
        let (content, target, key) = (self.encoding.encode(new)?, self.target.clone(), self.backup_key);
        options.request_slot(plan);
        let (attributes, options) = (attributes.clone(), options.clone());
        let backup_of = self.backup_of.to_path_buf();
        plan.change(move |writer| {
            writer.create_directories(parent(&target))?;
            let mut staged = writer.stage(&target, &attributes)?;
            staged.backup_of = backup_of;
            std::io::Write::write_all(staged.file(), &content).at("write", &target)?;
            if let Some(backup) = staged.install(writer, &attributes, &options)? {
                writer.set(key, backup);
            }
            Ok(())
        });
        Ok(())
    }

    /// Plans the new text, if any, and the attributes. Reports the diff, and `message` with a word on attributes.
    pub fn save<'a>(
        &self,
        host: &Host,
        plan: &mut Plan<'a>,
        new: Option<(String, String)>,
        attributes: &Attributes,
        options: &WriteOptions,
    ) -> Result<()> {
        let content_diff = self.diff(host, new.as_ref().map_or(&self.text, |(text, _)| text));
        // The content goes through a link, but the attributes are the link's own.
        let is_link = self.path.is_symlink();
        if let Some((text, _)) = &new {
            let mut unset = Attributes::default();
            unset.unsafe_writes = attributes.unsafe_writes;
            self.write(plan, text, if is_link { &unset } else { attributes }, options)?;
        }
        let differences = match new.is_some() && !is_link {
            true => attributes.differences(host, &self.path)?,
            false => attributes.converge(host, plan, &self.path)?,
        };
        let mut messages: Vec<String> = new.into_iter().map(|(_, message)| message).collect();
        if host.check_mode() && !self.exists {
            host.set_all(json!({"msg": messages.concat(), "diff": content_diff}));
            return Ok(());
        }
        if differences.any() || (!self.exists && !is_link && plan.changes() && attributes.would_alter_new_file(host)) {
            messages.push("ownership, perms or SE linux context changed".into());
        }
        let header = format!("{} (file attributes)", self.path);
        let mut attribute_diff = json!({"before_header": header, "after_header": header});
        differences.show(&mut attribute_diff);
        host.set_all(json!({"msg": messages.join(" and "), "diff": [content_diff, attribute_diff]}));
        Ok(())
    }
}
