//! The table of settings against its page in the manual, and against Ansible's own list.

use std::path::Path;
use std::process::{Command, Stdio};

use callsheet_config::{Setting, Support, settings};
use callsheet_value::{Dialect, Trust, json};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

const INTRODUCTION: &str = "# Settings

<!-- Made from crates/config/src/settings.txt by `UPDATE_DOCS=1 cargo test -p callsheet-config`. -->

callsheet reads the first of `$ANSIBLE_CONFIG`, `./ansible.cfg` (unless anyone can write to that directory),
`~/.ansible.cfg` and `/etc/ansible/ansible.cfg`. The environment overrides the file. `callsheet config dump
--only-changed` shows what is set and where, and `callsheet config validate` finds misspelt keys.
";

fn row(setting: &Setting) -> String {
    let code = |words: Vec<String>| words.iter().map(|word| format!("`{word}`")).collect::<Vec<_>>().join(" ");
    let keys = setting.keys.iter().map(|(section, key)| format!("[{section}] {key}"));
    let places = code(keys.chain(setting.environment.iter().map(|name| name.to_string())).collect());
    let default = setting.default.filter(|default| !default.is_empty()).map(|it| it.replace("{home}", "~/.ansible"));
    let only = setting.dialect.map(|dialect| format!(" ({})", dialect.name())).unwrap_or_default();
    let choices = code(setting.choices.iter().map(|choice| choice.to_string()).collect());
    let meaning = if choices.is_empty() {
        setting.description.into()
    } else {
        format!("{} One of {choices}.", setting.description)
    };
    format!("| `{}`{only} | {places} | {} | {meaning} |\n", setting.name, code(Vec::from_iter(default)))
}

fn page() -> String {
    let mut page = INTRODUCTION.to_owned();
    for (heading, is_ours, support) in [
        ("Our own", true, Support::Honoured),
        ("Honoured", false, Support::Honoured),
        ("Ignored\n\nThese change no result. Setting one earns a warning.", false, Support::Ignored),
        ("Refused\n\nThese would change results. Anything but the default is an error.", false, Support::Refused),
    ] {
        page += &format!("\n## {heading}\n\n| Setting | Set by | Default | Meaning |\n|---|---|---|---|\n");
        let belongs =
            |setting: &&Setting| setting.support == support && setting.name.starts_with("CALLSHEET_") == is_ours;
        page.extend(settings().iter().filter(belongs).map(row));
    }
    page
}

#[test]
fn the_manual_is_current() {
    let path = Path::new(ROOT).join("docs/reference/settings.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, page()).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == page(), "run `UPDATE_DOCS=1 cargo test -p callsheet-config`");
}

#[test]
fn no_setting_of_ansible_is_missing() {
    let peers = String::from_utf8(Command::new(format!("{ROOT}/tools/peers")).output().unwrap().stdout).unwrap();
    for dialect in [Dialect::Classic, Dialect::Modern] {
        let mut list = Command::new(format!("{}/{}/bin/ansible-config", peers.trim(), dialect.name()));
        let listed =
            list.args(["list", "--format", "json"]).env("LC_ALL", "C.UTF-8").stdin(Stdio::null()).output().unwrap();
        let listed = json::parse(&String::from_utf8(listed.stdout).unwrap(), Trust::Plain).unwrap();
        for (name, definition) in listed.as_dict().unwrap().iter().filter(|(name, _)| !name.to_text().starts_with('_'))
        {
            let entries =
                |kind| definition.as_dict().unwrap().get(kind).and_then(|it| it.as_list()).map_or(0, <[_]>::len);
            let ours = settings().iter().find(|setting| name.as_str() == Some(setting.name) && setting.is_in(dialect));
            let places = ours.map_or((0, 0), |setting| (setting.environment.len(), setting.keys.len()));
            assert_eq!(places, (entries("env"), entries("ini")), "{name} in {}", dialect.name());
        }
    }
}
