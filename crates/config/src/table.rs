//! The table of settings, which is `settings.txt`.

use std::sync::LazyLock;

use callsheet_value::Dialect;

use crate::Key;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Bool,
    Int,
    Float,
    Text,
    /// Separated by commas.
    List,
    Path,
    /// Paths separated by colons.
    PathSpec,
    /// Paths separated by commas.
    PathList,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Support {
    Honoured,
    /// Changes no result, so setting it only earns a warning.
    Ignored,
    /// Would change a result, so anything but its default is an error.
    Refused,
}

pub struct Setting {
    /// Ansible's name, or `plugin.option`.
    pub name: &'static str,
    pub key: Key,
    /// The one dialect that has it in this form.
    pub dialect: Option<Dialect>,
    pub kind: Kind,
    pub default: Option<&'static str>,
    pub choices: Vec<&'static str>,
    pub environment: Vec<&'static str>,
    /// Sections and keys.
    pub keys: Vec<(&'static str, &'static str)>,
    pub support: Support,
    pub description: &'static str,
}

impl Kind {
    const NAMES: [(Self, &'static str); 8] = [
        (Self::Bool, "bool"),
        (Self::Int, "int"),
        (Self::Float, "float"),
        (Self::Text, "text"),
        (Self::List, "list"),
        (Self::Path, "path"),
        (Self::PathSpec, "pathspec"),
        (Self::PathList, "pathlist"),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].1
    }
}

impl Setting {
    pub fn is_in(&self, dialect: Dialect) -> bool {
        self.dialect.is_none_or(|only| only == dialect)
    }

    fn parse(row: &'static str) -> Option<Self> {
        let cells: Vec<_> = row.split('|').collect();
        let [name, dialect, kind, default, choices, environment, keys, support, description] = cells[..] else {
            return None;
        };
        Some(Self {
            name,
            key: Key::named(name)?,
            dialect: [Dialect::Classic, Dialect::Modern].into_iter().find(|known| known.name() == dialect),
            kind: Kind::NAMES.iter().find(|(_, name)| *name == kind)?.0,
            default: (!default.is_empty()).then(|| default.trim_matches('\'')),
            choices: choices.split_whitespace().collect(),
            environment: environment.split_whitespace().collect(),
            keys: keys.split_whitespace().map(|key| key.split_once('.')).collect::<Option<_>>()?,
            support: match support {
                "honoured" => Support::Honoured,
                "ignored" => Support::Ignored,
                "refused" => Support::Refused,
                _ => return None,
            },
            description,
        })
    }
}

/// Every row, for both dialects.
pub fn settings() -> &'static [Setting] {
    static TABLE: LazyLock<Vec<Setting>> = LazyLock::new(|| {
        let rows = include_str!("settings.txt").lines().filter(|row| !row.starts_with('#'));
        rows.map(|row| Setting::parse(row).expect("each row of settings.txt is well formed")).collect()
    });
    &TABLE
}

pub fn is_key(section: &str, key: &str) -> bool {
    settings().iter().any(|setting| setting.keys.contains(&(section, key)))
}
