use super::user_key::refuse_foreign_links;
use crate::disk::{self, Attributes, Encoding, TextFile, WriteOptions};
use crate::net::http;
use crate::prelude::*;

/// Keeps SSH keys in, or out of, a user's `authorized_keys`.
#[derive(Args)]
pub(crate) struct AuthorizedKey {
    /// Whose file it is.
    user: String,
    /// One key a line, or a URL that gives them.
    key: String,
    /// Whether they should be there.
    #[arg(default = "present")]
    state: Presence,
    /// Options to put before each key.
    key_options: Option<String>,
    /// A comment in place of each key's own.
    comment: Option<String>,
    /// Remove all other keys.
    exclusive: bool,
    /// Another file than `~/.ssh/authorized_keys`.
    path: Option<HostPath>,
    /// Make the file's directory, and keep it the user's own and private.
    #[arg(default = "true")]
    manage_dir: bool,
    /// Write through a link, instead of replacing it.
    follow: bool,
    /// Check the certificate of a URL's server.
    #[arg(default = "true")]
    validate_certs: bool,
}

#[derive(Clone, Debug, PartialEq)]
struct Key {
    options: Vec<String>,
    kind: String,
    blob: String,
    comment: String,
}

/// Splits at `separator` outside double quotes.
fn split_unquoted(text: &str, separator: fn(char) -> bool) -> Vec<String> {
    let (mut quoted, mut previous) = (false, ' ');
    let splits = |character| {
        quoted ^= character == '"' && previous != '\\';
        previous = character;
        !quoted && separator(character)
    };
    text.split(splits).map(str::trim).filter(|piece| !piece.is_empty()).map(str::to_owned).collect()
}

impl Key {
    fn parse(line: &str) -> Option<Self> {
        let words = split_unquoted(line, char::is_whitespace);
        let is_kind = |word: &String| {
            ["ssh-", "ecdsa-sha2-", "sk-", "rsa-sha2-", "webauthn-sk-"].iter().any(|start| word.starts_with(start))
        };
        let index = words.iter().take(2).position(is_kind).filter(|_| !words[0].starts_with('#'))?;
        Some(Self {
            options: split_unquoted(&words[..index].concat(), |character| character == ','),
            kind: words[index].clone(),
            blob: words.get(index + 1)?.clone(),
            comment: words[index + 2..].join(" "),
        })
    }

    /// The order of options does not matter.
    fn same_as(&self, other: &Self) -> bool {
        let sorted = |key: &Self| Self {
            options: key.options.iter().cloned().collect::<std::collections::BTreeSet<_>>().into_iter().collect(),
            ..key.clone()
        };
        sorted(self) == sorted(other)
    }

    fn line(&self) -> String {
        format!("{} {} {} {}", self.options.join(","), self.kind, self.blob, self.comment).trim_start().to_owned()
    }
}

impl Module for AuthorizedKey {
    const UNDOABLE: bool = true;

    fn plan<'a>(&'a self, host: &'a Host, plan: &mut Plan<'a>) -> Result<()> {
        let (keys, account) = (self.keys(host)?, host.account(&self.user));
        let path = match (&self.path, &account) {
            (Some(path), _) if account.is_some() || host.check_mode() => path.clone(),
            (None, Some(account)) => account.home.to_path().join(".ssh/authorized_keys").into(),
            _ if host.check_mode() => {
                bail!("Either user must exist or you must provide full path to key file in check mode")
            }
            _ => bail!("Failed to lookup user {0}: \"getpwnam(): name not found: '{0}'\"", self.user),
        };
        account.iter().try_for_each(|account| refuse_foreign_links(&path, account))?;
        let file = TextFile::open(host, plan, &path, Encoding::Utf8)?;
        if file.text.contains("\\#") || self.key.contains("\\#") {
            fall_back!("a key with an escaped #");
        }
        let file = if self.follow { file } else { file.unfollowed() };
        host.set_all(json!({
            "user": self.user, "key": self.key, "state": self.state.to_string(), "keyfile": path, "path": self.path,
            "exclusive": self.exclusive, "manage_dir": self.manage_dir, "key_options": self.key_options,
            "comment": self.comment, "follow": self.follow, "validate_certs": self.validate_certs,
        }));
        let Some(new) = self.edited(&file.text, &keys) else { return Ok(()) };
        if host.wants_diff() {
            host.set("diff", file.plain_diff(&new));
        }
        let owned = |mode| {
            account.as_ref().map(|account| Attributes::owned(account.uid, account.gid, mode)).unwrap_or_default()
        };
        let (directory, private) = (disk::resolve(disk::parent(&path)), owned(0o700));
        if self.manage_dir {
            plan.step(move |writer| {
                if !directory.exists() {
                    writer.record_path(&directory)?;
                    fs::create_dir(&directory)
                        .context(format_args!("Failed to create directory {} ", directory.to_text()))?;
                    Attributes::default_label().apply(writer, &directory)?;
                }
                private.apply(writer, &directory)
            });
        }
        file.write(plan, &new, &owned(0o600), &WriteOptions::default())
    }
}

impl AuthorizedKey {
    fn keys(&self, host: &Host) -> Result<Vec<Key>> {
        let mut text = crate::text::encode(&self.key);
        if self.key.starts_with("http") || self.key.starts_with("file://") {
            text.clear();
            http::download(host, &self.key, self.validate_certs, &mut text)?;
        }
        let read = |line: &str| {
            let Some(mut key) = Key::parse(line) else { bail!("invalid key specified: {line}") };
            if let Some(options) = &self.key_options {
                key.options = split_unquoted(options, |character| character == ',');
            }
            key.comment = self.comment.clone().unwrap_or(key.comment);
            if key.line().contains('\n') {
                bail!("The comment and the options of a key may not hold a line break");
            }
            Ok(key)
        };
        text.to_text().lines().filter(|line| !line.trim().is_empty() && !line.starts_with('#')).map(read).collect()
    }

    /// Nothing if the file is right as it is.
    fn edited(&self, text: &str, keys: &[Key]) -> Option<String> {
        let present = self.state == Presence::Present;
        let stays = |line: &&str| {
            let found = Key::parse(line);
            match found.as_ref().and_then(|found| Some((found, keys.iter().rfind(|key| key.blob == found.blob)?))) {
                Some((found, wanted)) => present && found.same_as(wanted),
                None => !(present && self.exclusive),
            }
        };
        let mut lines: Vec<String> = text.lines().filter(stays).map(str::to_owned).collect();
        for key in keys.iter().filter(|_| present) {
            let last = keys.iter().rfind(|other| other.blob == key.blob).unwrap_or(key);
            if !lines.iter().filter_map(|line| Key::parse(line)).any(|found| found.blob == key.blob) {
                lines.push(last.line());
            }
        }
        let tidied = |line: &String| Key::parse(line).map_or(line.clone(), |key| key.line()) + "\n";
        (!lines.iter().eq(text.lines())).then(|| lines.iter().map(tidied).collect())
    }
}
