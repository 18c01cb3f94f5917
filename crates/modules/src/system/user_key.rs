//! The SSH key that `user` can generate.

use crate::disk::{self, Attributes, WriteOptions};
use crate::host::Account;
use crate::prelude::*;
use crate::text::non_empty;

#[derive(Args)]
pub(super) struct UserKey {
    /// Make an SSH key for the account, unless it has one.
    generate_ssh_key: bool,
    /// The key's type.
    #[arg(default = "rsa")]
    ssh_key_type: String,
    /// The key's size.
    ssh_key_bits: Option<u32>,
    /// The key's file, relative to the home.
    ssh_key_file: Option<HostPath>,
    /// The key's comment.
    ssh_key_comment: Option<String>,
    /// The key's passphrase.
    #[arg(no_log)]
    ssh_key_passphrase: Option<String>,
}

fn public_half(private: &Path) -> PathBuf {
    private.with_added_extension("pub")
}

/// Refuses a path on which an account's own link leads to what is not the account's.
pub(super) fn refuse_foreign_links(path: &Path, account: &Account) -> Result<()> {
    let planted = |path: &&Path| {
        let by_user = path.symlink_metadata().is_ok_and(|link| link.is_symlink() && link.uid() == account.uid);
        by_user && account.uid != 0 && !path.metadata().is_ok_and(|target| target.uid() == account.uid)
    };
    match path.ancestors().find(planted) {
        Some(link) => bail!("{} is a link to something that {} does not own", link.to_text(), account.name),
        None => Ok(()),
    }
}

impl UserKey {
    fn path(&self, account: &Account) -> PathBuf {
        let usual = format!(".ssh/id_{}", self.ssh_key_type);
        account.home.to_path().join(self.ssh_key_file.as_ref().map_or(&*usual, HostPath::as_str).to_os())
    }

    pub fn plan<'a>(&'a self, host: &'a Host, plan: &mut Plan<'a>, name: &'a str, force: bool) -> Result<()> {
        if !self.generate_ssh_key {
            return Ok(());
        }
        let missing = move |account: &Account| {
            let path = self.path(account);
            force || !(path.exists() || public_half(&path).exists())
        };
        if host.account(name).is_none_or(|account| missing(&account)) {
            // By then the home may have been made or moved, with a key in it.
            plan.change(move |writer| {
                writer.account(name).filter(missing).map_or(Ok(()), |a| self.generate(writer, &a))
            });
        }
        plan.describe(move || host.account(name).map_or(Ok(()), |account| self.describe(host, &account)));
        Ok(())
    }

    fn generate(&self, writer: &Writer, account: &Account) -> Result<()> {
        let path = self.path(account);
        if !path.starts_with(account.home.to_os()) || account.home.to_path().exists() {
            refuse_foreign_links(disk::parent(&path), account)?;
        } else {
            bail!("User {} home directory does not exist", account.name; "name" => &*account.name, "rc" => 1);
        }
        let scratch = writer.temp_dir()?;
        let made = scratch.path().join("key");
        let usual = format!("ansible-generated on {}", rustix::system::uname().nodename().to_bytes().to_text());
        let keygen = match non_empty(&self.ssh_key_passphrase) {
            // Without a terminal it reads the passphrase from its input, which keeps it off the command line.
            Some(passphrase) => {
                writer.tool("setsid")?.args(["-w", "ssh-keygen"]).input(&format!("{passphrase}\n").repeat(2))
            }
            None => writer.tool("ssh-keygen")?.args(["-N", ""]),
        };
        let keygen = keygen.env("DISPLAY", "").env("SSH_ASKPASS_REQUIRE", "never").args(["-t", &self.ssh_key_type]);
        let keygen = keygen.option("-b", self.ssh_key_bits.filter(|bits| *bits > 0));
        keygen.args(["-C", self.ssh_key_comment.as_ref().unwrap_or(&usual), "-f"]).arg(&made).succeed()?;
        let owned = |mode| Attributes::owned(account.uid, account.gid, mode);
        owned(0o700).make_directories(writer, disk::parent(&path))?;
        for (from, to, mode) in [(public_half(&made), public_half(&path), 0o644), (made, path, 0o600)] {
            writer.write(&to, &fs::read(&from).at("read", &from)?, &owned(mode), &WriteOptions::default())?;
        }
        Ok(())
    }

    fn describe(&self, host: &Host, account: &Account) -> Result<()> {
        let path = self.path(account);
        refuse_foreign_links(&public_half(&path), account)?;
        let listed = host.tool("ssh-keygen")?.args(["-l", "-f"]).arg(&path).run()?;
        host.set_all(json!({
            "ssh_fingerprint": if listed.ok() { listed.stdout.trim() } else { listed.stderr.trim() },
            "ssh_key_file": path.to_text(),
            "ssh_public_key": disk::read_trimmed(public_half(&path)),
        }));
        Ok(())
    }
}
