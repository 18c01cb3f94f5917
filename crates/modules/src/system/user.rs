use std::collections::BTreeSet;

use super::user_key::UserKey;
use super::{account_tool, run_account_tool};
use crate::disk::{self, Attributes};
use crate::host::{Account, Command, GroupEntry};
use crate::prelude::*;

choices!(Update { Always = "always", OnCreate = "on_create" });

/// Keeps an account present or absent, through the host's `useradd`, `usermod` and `userdel`.
#[derive(Args)]
pub(crate) struct User {
    /// Which account.
    #[arg(alias = "user")]
    name: String,
    /// Whether it should exist.
    #[arg(default = "present")]
    state: Presence,
    /// Its number.
    uid: Option<u32>,
    /// Allow a `uid` that another account has.
    non_unique: bool,
    /// The lowest number for a new account.
    uid_min: Option<u32>,
    /// The highest number for a new account.
    uid_max: Option<u32>,
    /// Give a new account a number from the system's range.
    system: bool,
    /// The primary group.
    group: Option<String>,
    /// The further groups.
    groups: Option<Vec<String>>,
    /// Leave the account in groups that `groups` does not name.
    append: bool,
    /// The description (GECOS).
    comment: Option<String>,
    /// The login shell.
    shell: Option<HostPath>,
    /// The home directory.
    home: Option<HostPath>,
    /// Make the home directory if it is missing.
    #[arg(default = "true", alias = "createhome")]
    create_home: bool,
    /// Move the old home directory to `home`.
    move_home: bool,
    /// The directory that a new home is filled from.
    skeleton: Option<String>,
    /// The umask for a new home.
    umask: Option<String>,
    /// The SELinux user of a new account.
    seuser: Option<String>,
    /// The password's hash.
    #[arg(no_log)]
    password: Option<String>,
    /// When `password` is set.
    #[arg(default = "always")]
    update_password: Update,
    /// Lock or unlock the password.
    password_lock: Option<bool>,
    /// When the account expires, in seconds since 1970; negative for never.
    expires: Option<f64>,
    /// The most days between password changes.
    password_expire_max: Option<i64>,
    /// The fewest days between password changes.
    password_expire_min: Option<i64>,
    /// Days of warning before a password expires.
    password_expire_warn: Option<i64>,
    /// Days from a password's expiry until the account is disabled.
    password_expire_account_disable: Option<i64>,
    /// With the account, remove its home and mail.
    remove: bool,
    /// Remove an account that is in use; replace an existing SSH key.
    force: bool,
    #[arg(flatten)]
    key: UserKey,
    /// Use libuser's programs.
    _local: NotNative,
    /// No effect on Linux.
    _hidden: Option<bool>,
    /// No effect on Linux.
    _login_class: Option<String>,
    /// No effect on Linux.
    _profile: Option<String>,
    /// No effect on Linux.
    _authorization: Option<String>,
    /// No effect on Linux.
    _role: Option<String>,
}

/// An account's line in the shadow file.
#[derive(Default)]
struct Shadow(Vec<String>);

impl Shadow {
    const MINIMUM: usize = 3;
    const MAXIMUM: usize = 4;
    const WARNING: usize = 5;
    const INACTIVE: usize = 6;
    const EXPIRY: usize = 7;

    fn of(host: &Host, name: &str) -> Self {
        Self(host.shadow(name).unwrap_or_default().split(':').map(str::to_owned).collect())
    }

    /// `wanted`, unless the field already says so.
    fn change(&self, field: usize, wanted: Option<i64>) -> Option<i64> {
        wanted.filter(|wanted| *wanted != self.0.get(field).and_then(|days| days.parse().ok()).unwrap_or(-1))
    }
}

impl Module for User {
    const UNDOABLE: bool = true;
    const SLOT: SlotUse = SlotUse::ToChange;

    fn plan<'a>(&'a self, host: &'a Host, plan: &mut Plan<'a>) -> Result<()> {
        if self.append && self.groups.is_none() && host.rules.append_needs_groups {
            bail!("append is True but all of the following are missing: groups");
        }
        host.set_all(json!({"name": self.name, "state": self.state.to_string()}));
        let account = host.account(&self.name);
        if self.state == Presence::Absent {
            if account.is_some() {
                let command = account_tool(host, "userdel")?.flag("-f", self.force).flag("-r", self.remove);
                host.set_all(json!({"force": self.force, "remove": self.remove}));
                self.plan_tool(plan, command);
            }
            return Ok(());
        }
        self.check_password(host)?;
        if self.seuser.is_some() && !disk::selinux::enabled() {
            fall_back!("`seuser` without SELinux");
        }
        if self.append && self.groups.is_none() {
            host.warn("'append' is set, but no 'groups' are specified. Use 'groups' for appending new groups.");
        }
        match &account {
            Some(account) => self.modify(host, plan, account)?,
            None => {
                host.set_all(json!({"system": self.system, "create_home": self.create_home}));
                // Ansible then makes the home itself, by other rules than `useradd`'s.
                let lacks_parent = self.home.as_deref().is_some_and(|home| !disk::parent(home).exists());
                if self.create_home
                    && lacks_parent
                    && (self.umask.is_some() || self.skeleton.is_some() || disk::selinux::enabled())
                {
                    fall_back!("a home in a new directory, with a umask, a skeleton or SELinux");
                }
                if self.create_home && lacks_parent && self.uid.is_some_and(|uid| host.account_by_id(uid).is_some()) {
                    fall_back!("a home in a new directory, with a uid that is taken");
                }
                let useradd = account_tool(host, "useradd")?;
                // Its groups are looked up only then: in check mode, earlier tasks have not made them.
                plan.change(|writer| self.create(writer, useradd));
            }
        }
        self.age_password(host, plan, account.is_some())?;
        self.key.plan(host, plan, &self.name, self.force)?;
        plan.describe(|| {
            self.describe(host);
            Ok(())
        });
        Ok(())
    }
}

fn existing_group(host: &Host, name: &str) -> Result<GroupEntry> {
    let group = name.parse().ok().and_then(|gid| host.group_by_id(gid)).or_else(|| host.group(name));
    group.ok_or_else(|| Failure::new(format!("Group {name} does not exist")))
}

impl User {
    fn check_password(&self, host: &Host) -> Result<()> {
        let Some(password) = &self.password else { return Ok(()) };
        host.set("password", "NOT_LOGGING_PASSWORD");
        if password.contains([':', '\n']) {
            bail!("The password hash may not hold a colon or a line break"; "name" => &*self.name);
        }
        if !matches!(password.as_str(), "" | "*" | "!" | "*************") && !looks_hashed(password) {
            host.warn(
                "The input password appears not to have been hashed. \
                 The 'password' argument must be encrypted for this module to work properly.",
            );
        }
        Ok(())
    }

    fn wanted_groups(&self, host: &Host) -> Result<Option<BTreeSet<String>>> {
        let Some(listed) = &self.groups else { return Ok(None) };
        let names = listed.iter().flat_map(|item| item.split(',')).map(str::trim).filter(|name| !name.is_empty());
        names.map(|name| Ok(existing_group(host, name)?.name)).collect::<Result<_>>().map(Some)
    }

    fn expiry_day(&self) -> Option<i64> {
        self.expires.map(|seconds| if seconds < 0.0 { -1 } else { (seconds / 86400.0) as i64 })
    }

    fn create(&self, writer: &Writer, useradd: Command) -> Result<()> {
        self.record(writer)?;
        let primary = self.group.as_deref().map(|name| existing_group(writer, name)).transpose()?;
        let groups = self.wanted_groups(writer)?.filter(|groups| !groups.is_empty());
        let mut command = useradd
            .option("-u", self.uid)
            .flag("-o", self.non_unique && self.uid.is_some())
            .option("-Z", self.seuser.as_ref())
            .flag("-N", primary.is_none() && writer.group(&self.name).is_some())
            .option("-g", primary.map(|group| group.gid))
            .option("-G", groups.map(|groups| Vec::from_iter(groups).join(",")))
            .option("-c", self.comment.as_ref())
            .option("-d", self.home.as_ref())
            .option("-s", self.shell.as_ref())
            .option("-e", self.expiry_day().map(date))
            .option("-f", self.password_expire_account_disable)
            .flag("-r", self.system)
            .option("-K", self.uid_min.map(|uid| format!("UID_MIN={uid}")))
            .option("-K", self.uid_max.map(|uid| format!("UID_MAX={uid}")))
            .arg(if self.create_home { "-m" } else { "-M" });
        if self.create_home {
            let umask = self.umask.as_ref().map(|umask| format!("UMASK={umask}"));
            command = command.option("-k", self.skeleton.as_ref()).option("-K", umask);
            if let Some(parent) = self.home.as_deref().map(disk::parent) {
                writer.create_directories(parent)?;
            }
        }
        run_account_tool(writer, command, &self.name)?;
        self.password.as_ref().map_or(Ok(()), |password| self.set_password(writer, password))
    }

    /// Through standard input, since a command line is there for anyone to read.
    fn set_password(&self, writer: &Writer, password: &str) -> Result<()> {
        writer.record_accounts(std::slice::from_ref(&self.name), &[])?;
        let lock = if self.password_lock == Some(true) { "!" } else { "" };
        let command = account_tool(writer, "chpasswd")?.arg("-e").input(&format!("{}:{lock}{password}\n", self.name));
        command.succeed().inspect(|_| writer.forget_accounts()).map(drop)
    }

    fn modify<'a>(&'a self, host: &'a Host, plan: &mut Plan<'a>, account: &Account) -> Result<()> {
        host.set_all(json!({"append": self.append, "move_home": self.move_home}));
        let mut options = self.account_changes(host, account)?;
        let mut new_password = None;
        let concerns_shadow = self.password.is_some() || self.password_lock.is_some() || self.expires.is_some();
        if concerns_shadow || self.password_expire_account_disable.is_some() {
            let shadow = Shadow::of(host, &self.name);
            if self.expires.is_some() && shadow.0.len() <= Shadow::EXPIRY {
                fall_back!("an expiry for an account with no entry in /etc/shadow");
            }
            let hash = shadow.0.get(1).unwrap_or(&account.password);
            let differs = |password: &&String| password.trim_start_matches('!') != hash.trim_start_matches('!');
            let password = self.password.as_ref().filter(|_| self.update_password == Update::Always).filter(differs);
            if let Some(password) = password {
                account_tool(host, "chpasswd")?;
                new_password = Some(password);
            } else if let Some(lock) = self.password_lock.filter(|lock| *lock != hash.starts_with('!')) {
                options.push(if lock { "-L" } else { "-U" }.into());
            }
            options.extend(pair("-e", shadow.change(Shadow::EXPIRY, self.expiry_day()).map(date)));
            options.extend(pair("-f", shadow.change(Shadow::INACTIVE, self.password_expire_account_disable)));
        }
        if !options.is_empty() {
            self.plan_tool(plan, account_tool(host, "usermod")?.args(options));
        }
        // Last, so that a task which `usermod` refuses changes nothing.
        if let Some(password) = new_password {
            plan.change(|writer| self.set_password(writer, password));
        }
        let home = self.home.clone().unwrap_or_else(|| host.path(&account.home));
        if self.create_home && !home.exists() {
            plan.change(move |writer| if home.exists() { Ok(()) } else { self.make_home(writer, &home) });
        }
        Ok(())
    }

    fn plan_tool<'a>(&'a self, plan: &mut Plan<'a>, command: Command<'a>) {
        plan.change(|writer| self.record(writer).and_then(|()| run_account_tool(writer, command, &self.name)));
    }

    /// Records whatever the account tools may change for this task.
    fn record(&self, writer: &Writer) -> Result<()> {
        if !writer.is_recording() {
            return Ok(());
        }
        let joined = writer.all_groups().into_iter().filter(|group| group.members.contains(&self.name));
        let mut groups: BTreeSet<_> = joined.map(|group| group.name).chain([self.name.clone()]).collect();
        groups.extend(self.wanted_groups(writer).ok().flatten().unwrap_or_default());
        writer.record_accounts(std::slice::from_ref(&self.name), &Vec::from_iter(groups))?;
        let mail = Path::new("/var/mail").join(self.name.to_os());
        let Some(account) = writer.account(&self.name) else {
            if self.seuser.is_some() {
                writer.record_irreversible(&format!("the SELinux login of {}", self.name), "only semanage knows it")?;
            }
            let defaults = account_tool(writer, "useradd")?.arg("-D").succeed()?.stdout;
            let base = defaults.lines().find_map(|line| line.strip_prefix("HOME=")).unwrap_or("/home");
            writer.record_new_tree(self.home.as_deref().unwrap_or(&base.to_path().join(self.name.to_os())))?;
            return writer.record_path(&mail);
        };
        let (home, is_removed) = (account.home.to_path(), self.state == Presence::Absent && self.remove);
        let moved_to = self.home.as_ref().filter(|new| self.move_home && new.as_str() != account.home);
        if is_removed || moved_to.is_some() {
            writer.record_removal(&home)?;
            moved_to.map_or_else(|| writer.record_path(&mail), |new| writer.record_new_tree(new))?;
        }
        // `usermod` gives the files in the home the new numbers.
        let gid = self.group.as_deref().and_then(|name| existing_group(writer, name).ok()).map(|group| group.gid);
        if self.uid.is_some_and(|uid| uid != account.uid) || gid.is_some_and(|gid| gid != account.gid) {
            writer.record_tree_attributes(&disk::resolve(self.home.as_deref().unwrap_or(&home)))?;
            writer.record_tree_attributes(&mail)?;
        }
        Ok(())
    }

    /// The options for `usermod` that concern the password and group files.
    fn account_changes(&self, host: &Host, account: &Account) -> Result<Vec<String>> {
        let uid = self.uid.filter(|uid| *uid != account.uid);
        let gid = self.group.as_deref().map(|name| existing_group(host, name)).transpose()?.map(|group| group.gid);
        let home = self.home.as_ref().filter(|home| home.as_str() != account.home);
        let mut options = [
            pair("-u", uid),
            pair("-g", gid.filter(|gid| *gid != account.gid)),
            pair("-c", self.comment.as_ref().filter(|comment| **comment != account.comment)),
            pair("-d", home),
            pair("-s", self.shell.as_ref().filter(|shell| shell.as_str() != account.shell)),
        ]
        .concat();
        options.extend((uid.is_some() && self.non_unique).then(|| "-o".into()));
        options.extend((home.is_some() && self.move_home).then(|| "-m".into()));
        if let Some(wanted) = self.wanted_groups(host)? {
            let joined = host.all_groups().into_iter().filter(|group| group.members.contains(&self.name));
            let current: BTreeSet<String> = joined.map(|group| group.name).collect();
            if !wanted.is_subset(&current) || (!self.append && wanted != current) {
                options.extend(self.append.then(|| "-a".into()));
                options.extend(pair("-G", Some(Vec::from_iter(wanted).join(","))));
            }
        }
        Ok(options)
    }

    fn age_password<'a>(&'a self, host: &'a Host, plan: &mut Plan<'a>, exists: bool) -> Result<()> {
        let wanted = [
            ("-m", Shadow::MINIMUM, self.password_expire_min),
            ("-M", Shadow::MAXIMUM, self.password_expire_max),
            ("-W", Shadow::WARNING, self.password_expire_warn),
        ];
        let stale = |field, days: Option<i64>| {
            days.filter(|_| !exists || Shadow::of(host, &self.name).change(field, days).is_some())
        };
        let options: Vec<String> =
            wanted.into_iter().flat_map(|(flag, field, days)| pair(flag, stale(field, days))).collect();
        if !options.is_empty() {
            self.plan_tool(plan, account_tool(host, "chage")?.args(options));
        }
        Ok(())
    }

    /// For an account that exists: `usermod` makes no homes.
    fn make_home(&self, writer: &Writer, home: &Path) -> Result<()> {
        let Some(account) = writer.account(&self.name) else { bail!("The account {} is gone", self.name) };
        let skeleton = self.skeleton.as_deref().unwrap_or("/etc/skel").to_path();
        writer.record_new_tree(home)?;
        writer.create_directories(home)?;
        if skeleton.is_dir() {
            writer.tool("cp")?.args(["-RPp", "--"]).arg(skeleton.join(".")).arg(home).succeed()?;
        }
        let settings = disk::read_trimmed("/etc/login.defs").unwrap_or_default();
        let setting =
            |name| settings.lines().find_map(|line| u32::from_str_radix(line.strip_prefix(name)?.trim(), 8).ok());
        let mode = setting("HOME_MODE").or(setting("UMASK").map(|umask| 0o777 & !umask)).unwrap_or(0o755);
        let owned = Attributes::owned(account.uid, account.gid, mode);
        // The directory itself comes last, so that its owner cannot swap entries meanwhile.
        for (path, _) in disk::descendants(home)?.iter().rev() {
            owned.with_mode(None).apply_unrecorded(writer, path)?;
        }
        owned.apply(writer, home)
    }

    fn describe(&self, host: &Host) {
        let Some(Account { uid, gid, comment, home, shell, .. }) = host.account(&self.name) else { return };
        host.set_all(json!({"uid": uid, "group": gid, "comment": comment, "home": home, "shell": shell}));
        if host.rules.reports_memberships {
            let joined =
                host.all_groups().into_iter().filter(|group| group.gid != gid && group.members.contains(&self.name));
            host.set("groups", joined.map(|group| group.name).collect::<Vec<_>>().join(","));
        } else if let Some(groups) = &self.groups {
            host.set("groups", groups.join(","));
        }
    }
}

fn pair(flag: &str, value: Option<impl ToString>) -> Vec<String> {
    value.map(|value| vec![flag.to_owned(), value.to_string()]).unwrap_or_default()
}

/// A day since 1970 as `usermod -e` takes it; empty for never.
fn date(day: i64) -> String {
    let stamp = jiff::Timestamp::from_second(day.saturating_mul(86400)).unwrap_or(jiff::Timestamp::MAX);
    if day < 0 { String::new() } else { stamp.strftime("%Y-%m-%d").to_string() }
}

/// Whether `password` has the form of crypt(3), `$method$...$digest`.
fn looks_hashed(password: &str) -> bool {
    let [_, method, .., digest] = password.split('$').collect::<Vec<_>>()[..] else { return false };
    let length = match method {
        "1" => 22,
        "5" | "y" => 43,
        "6" => 86,
        _ => digest.len(),
    };
    !password.contains(['*', '!'])
        && digest.len() == length
        && digest.chars().all(|letter| letter.is_ascii_alphanumeric() || "./=".contains(letter))
}
