use std::collections::BTreeMap;

use callsheet_ini::{Section, Syntax};

use crate::args::{Args, Schema, Values};
use crate::disk::{Attributes, Encoding, TextFile, WriteOptions};
use crate::prelude::*;
use crate::text::python_str;
use crate::{Kind, OptionSpec};

/// Keeps a repository in a `.repo` file.
#[derive(Args)]
pub(crate) struct YumRepository {
    /// The repository's id.
    name: String,
    /// Whether it should be there.
    #[arg(default = "present")]
    state: Presence,
    /// Its name for people.
    description: Option<String>,
    /// The file's name, without `.repo`; the id when omitted.
    file: Option<String>,
    /// The file's directory.
    #[arg(default = "/etc/yum.repos.d")]
    reposdir: HostPath,
    #[arg(flatten)]
    settings: Settings,
    #[arg(flatten)]
    attributes: Attributes,
}

/// The options that are written to the file under their own names.
struct Settings(BTreeMap<String, String>);

const SETTINGS: [(Kind, &str); 3] = [
    (Kind::List, "baseurl exclude gpgkey includepkgs"),
    (
        Kind::Bool,
        "async countme enabled enablegroups gpgcheck keepalive module_hotfixes protect repo_gpgcheck s3_enabled \
         skip_if_unavailable ssl_check_cert_permissions sslverify",
    ),
    (
        Kind::Text,
        "bandwidth cost deltarpm_metadata_percentage deltarpm_percentage failovermethod gpgcakey http_caching include \
         ip_resolve keepcache metadata_expire metadata_expire_filter metalink mirrorlist mirrorlist_expire \
         password priority proxy proxy_password proxy_username retries sslcacert sslclientcert \
         sslclientkey throttle timeout ui_repoid_vars username",
    ),
];

fn settings() -> impl Iterator<Item = (Kind, &'static str)> {
    SETTINGS.into_iter().flat_map(|(kind, names)| names.split_whitespace().map(move |name| (kind, name)))
}

impl Args for Settings {
    const SUMMARY: &'static str = "";

    fn declare(schema: &mut Schema) {
        schema.options.extend(settings().map(|(kind, name)| {
            let (aliases, choices): (&[&str], &[&str]) = match name {
                "exclude" => (&["excludepkgs"], &[]),
                "sslcacert" => (&["ca_cert"], &[]),
                "sslclientcert" => (&["client_cert"], &[]),
                "sslclientkey" => (&["client_key"], &[]),
                "sslverify" => (&["validate_certs"], &[]),
                "failovermethod" => (&[], &["roundrobin", "priority"]),
                "http_caching" => (&[], &["all", "packages", "none"]),
                "ip_resolve" => (&[], &["4", "6", "IPv4", "IPv6", "whatever"]),
                "metadata_expire_filter" => {
                    (&[], &["never", "read-only:past", "read-only:present", "read-only:future"])
                }
                _ => (&[], &[]),
            };
            let (no_log, doc) = (name.ends_with("password"), "The setting of this name in `dnf.conf(5)`.");
            OptionSpec { name, aliases, kind, default: None, choices, required: false, no_log, doc }
        }));
    }

    fn read(values: &mut Values) -> Result<Self> {
        let mut given = BTreeMap::new();
        for (_, name) in settings() {
            let separator = if ["baseurl", "gpgkey"].contains(&name) { "\n" } else { " " };
            let text = match values.take::<Json>(name)? {
                Json::Null => continue,
                Json::Bool(flag) => u8::from(flag).to_string(),
                Json::Array(items) => items.iter().map(python_str).collect::<Vec<_>>().join(separator),
                other => python_str(&other),
            };
            given.insert(name.to_owned(), text);
        }
        Ok(Self(given))
    }
}

type Options = Vec<(String, String)>;

fn options_of(section: Section) -> (String, Options) {
    (section.name, section.entries.into_iter().map(|entry| (entry.key, entry.value.unwrap_or_default())).collect())
}

fn render(sections: &[(String, Options)]) -> String {
    let option = |(name, value): &(String, String)| format!("{name} = {}\n", value.replace('\n', "\n\t"));
    sections
        .iter()
        .map(|(name, options)| format!("[{name}]\n{}\n", options.iter().map(option).collect::<String>()))
        .collect()
}

impl Module for YumRepository {
    const UNDOABLE: bool = true;

    fn plan<'a>(&'a self, host: &'a Host, plan: &mut Plan<'a>) -> Result<()> {
        let wanted = self.wanted()?;
        if !self.reposdir.is_dir() {
            bail!("Repo directory '{}' does not exist.", self.reposdir);
        }
        let path = self.reposdir.child(format!("{}.repo", self.file.as_ref().unwrap_or(&self.name)));
        let file = TextFile::open(host, plan, &path, Encoding::Utf8)?;
        let mut sections: Vec<_> = match callsheet_ini::parse(&file.text, &Syntax::default()) {
            Ok(document) => document.sections.into_iter().map(options_of).collect(),
            Err(error) => bail!("{path} is not a valid repository file: {error}"),
        };
        host.set_all(json!({"repo": self.name, "state": self.state.to_string()}));
        let current = sections.iter().position(|(name, _)| *name == self.name).map(|index| sections.remove(index).1);
        let trimmed = |options: &Options| -> BTreeMap<String, Vec<String>> {
            options
                .iter()
                .map(|(name, value)| (name.clone(), value.trim().lines().map(|line| line.trim().into()).collect()))
                .collect()
        };
        if current.as_ref().map(trimmed) == wanted.as_ref().map(trimmed) {
            return self.attributes.converge(host, plan, &path.followed()).map(drop);
        }
        sections.extend(wanted.map(|options| (self.name.clone(), options)));
        let new = render(&sections);
        if host.wants_diff() {
            host.set("diff", file.plain_diff(&new));
        }
        if sections.is_empty() {
            plan.change(move |writer| writer.remove_file(&path));
            return Ok(());
        }
        file.write(plan, &new, &self.attributes, &WriteOptions::default())
    }
}

impl YumRepository {
    fn wanted(&self) -> Result<Option<Options>> {
        if self.state == Presence::Absent {
            return Ok(None);
        }
        let mut options = self.settings.0.clone();
        if !["baseurl", "mirrorlist", "metalink"].iter().any(|name| options.contains_key(*name)) {
            bail!("state is present but any of the following are missing: baseurl, mirrorlist, metalink");
        }
        options.insert("name".into(), needed(&self.description, "state is present", "description")?.clone());
        Ok(Some(options.into_iter().collect()))
    }
}
