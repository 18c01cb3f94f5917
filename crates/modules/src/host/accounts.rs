//! Users and groups. A static program has no NSS: the local files answer where they come first, `getent` otherwise.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use crate::prelude::*;

#[derive(Clone, Debug)]
pub(crate) struct Account {
    pub name: String,
    pub password: String,
    pub uid: u32,
    pub gid: u32,
    pub comment: String,
    pub home: String,
    pub shell: String,
}

#[derive(Clone, Debug)]
pub(crate) struct GroupEntry {
    pub name: String,
    pub gid: u32,
    pub members: Vec<String>,
}

impl Account {
    pub fn parse(line: &str) -> Option<Self> {
        let mut fields = line.split(':').map(str::to_owned);
        let mut next = || fields.next();
        let (name, password, uid, gid) = (next()?, next()?, next()?.parse().ok()?, next()?.parse().ok()?);
        Some(Self { name, password, uid, gid, comment: next()?, home: next()?, shell: next()? })
    }
}

impl GroupEntry {
    pub fn parse(line: &str) -> Option<Self> {
        let mut fields = line.split(':');
        let (name, gid) = (fields.next()?.to_owned(), fields.nth(1)?.parse().ok()?);
        let members = fields.next().unwrap_or_default().split(',').filter(|member| !member.is_empty());
        Some(Self { name, gid, members: members.map(str::to_owned).collect() })
    }
}

/// Lasts for one call, or until it runs a program.
#[derive(Default)]
pub(super) struct Cache {
    files: RefCell<HashMap<&'static str, Rc<str>>>,
    answers: RefCell<HashMap<(&'static str, String), Option<String>>>,
}

const NAME: usize = 0;
const ID: usize = 2;

impl Host<'_> {
    /// To be called after changing accounts.
    pub fn forget_accounts(&self) {
        self.accounts.files.take();
        self.accounts.answers.take();
    }

    /// The text of a file in `/etc`; empty if it cannot be read.
    pub fn local_database(&self, name: &'static str) -> Rc<str> {
        let read = || fs::read(Path::new("/etc").join(name)).unwrap_or_default().to_text().into();
        self.accounts.files.borrow_mut().entry(name).or_insert_with(read).clone()
    }

    /// The services that `nsswitch.conf` lists for a database.
    pub(super) fn services(&self, database: &str) -> Vec<String> {
        let settings = self.local_database("nsswitch.conf");
        let line = settings.lines().find_map(|line| line.trim().strip_prefix(database)?.trim_start().strip_prefix(':'));
        let words = line.and_then(|line| line.split('#').next()).unwrap_or("files dns").split_whitespace();
        words.filter(|word| !word.contains(['[', '='])).map(str::to_owned).collect()
    }

    pub(super) fn getent(&self, arguments: &[&str]) -> Option<String> {
        let program = self.program("getent").unwrap_or_else(|| "/usr/bin/getent".into());
        self.command(program).arg("--").args(arguments).run().ok().map(|output| output.stdout)
    }

    /// An entry of the local file alone, by name.
    pub fn local_entry(&self, database: &'static str, name: &str) -> Option<String> {
        find(&self.local_database(database), NAME, name)
    }

    fn entry(&self, database: &'static str, column: usize, key: &str) -> Option<String> {
        let local = find(&self.local_database(database), column, key);
        let services = self.services(database);
        let files_first = services.first().is_none_or(|first| first == "files" || first == "compat");
        let files_only = services.iter().all(|service| service == "files" || service == "dns");
        if files_only || (files_first && local.is_some()) {
            return local;
        }
        let question = (database, format!("{column}:{key}"));
        if let Some(answer) = self.accounts.answers.borrow().get(&question) {
            return answer.clone();
        }
        let answer = self.getent(&[database, key]).and_then(|text| {
            // A directory may answer under another spelling of a name, but a number is not a name.
            let renamed = text.lines().next().filter(|_| key.parse::<u32>().is_err()).map(str::to_owned);
            find(&text, column, key).or(renamed)
        });
        let answer = answer.or(local);
        self.accounts.answers.borrow_mut().insert(question, answer.clone());
        answer
    }

    pub fn account(&self, name: &str) -> Option<Account> {
        Account::parse(&self.entry("passwd", NAME, name)?)
    }

    pub fn account_by_id(&self, uid: u32) -> Option<Account> {
        Account::parse(&self.entry("passwd", ID, &uid.to_string())?)
    }

    pub fn own_account(&self) -> Option<Account> {
        self.account_by_id(rustix::process::getuid().as_raw())
    }

    pub fn shadow(&self, name: &str) -> Option<String> {
        self.local_entry("shadow", name).or_else(|| self.entry("shadow", NAME, name))
    }

    pub fn group(&self, name: &str) -> Option<GroupEntry> {
        GroupEntry::parse(&self.entry("group", NAME, name)?)
    }

    pub fn group_by_id(&self, gid: u32) -> Option<GroupEntry> {
        GroupEntry::parse(&self.entry("group", ID, &gid.to_string())?)
    }

    pub fn all_groups(&self) -> Vec<GroupEntry> {
        let beyond_files = self.services("group").iter().any(|name| !["files", "systemd", "dns"].contains(&&**name));
        let listed = beyond_files.then(|| self.getent(&["group"])).flatten();
        listed.as_deref().unwrap_or(&self.local_database("group")).lines().filter_map(GroupEntry::parse).collect()
    }
}

fn find(database: &str, column: usize, key: &str) -> Option<String> {
    let mut entries = database.lines().filter(|line| !line.starts_with(['#', '+', '-']));
    entries.find(|line| line.split(':').nth(column) == Some(key)).map(str::to_owned)
}
