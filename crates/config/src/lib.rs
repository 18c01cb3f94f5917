//! Settings: Ansible's, from `ansible.cfg` and `ANSIBLE_*`, and our own, all from one table.
//!
//! Each row of `settings.txt` is a [`Setting`], and has a typed [`Key`] in [`keys`]. [`Config::read`] resolves them all
//! once, from the [`Environment`] and the file, so that reading one is an index into a list. [`installed`] finds the
//! user's ansible-core, whose [`Version`] decides the [`dialect`].
//!
//! ```
//! use callsheet_config::{Config, Environment, keys};
//!
//! let variables = [("ANSIBLE_SSH_TIMEOUT".into(), "7".into())].into();
//! let config = Config::read(Environment { variables, ..Environment::default() }).unwrap();
//! assert_eq!(config.int(keys::ssh::TIMEOUT), Some(7));
//! ```

mod convert;
mod environment;
mod galaxy;
mod ini;
mod installed;
pub mod keys;
mod table;
mod version;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use callsheet_source::{Diagnostic, Result, Span};
use callsheet_value::{Dialect, Value};

use convert::Written;
pub use environment::Environment;
pub use galaxy::{ServerOption, galaxy_servers};
use ini::Ini;
pub use installed::Installed;
pub use keys::Key;
pub use table::{Kind, Setting, Support, settings};
pub use version::Version;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    Default,
    File(Span),
    Environment(&'static str),
    CommandLine,
}

/// As `ansible-config dump` words it.
impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => f.write_str("default"),
            Self::File(span) => write!(f, "{}", span.path().display()),
            Self::Environment(name) => write!(f, "env: {name}"),
            Self::CommandLine => f.write_str("cli"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Config {
    environment: Environment,
    file: Option<PathBuf>,
    ini: Ini,
    /// By the keys' indices.
    values: Vec<(Value, Origin)>,
    warnings: Vec<Diagnostic>,
    refusals: Vec<Diagnostic>,
    found: OnceLock<installed::Found>,
}

impl Config {
    /// The settings of this process. One that would change a result, and that we don't honour, is an error.
    pub fn load() -> Result<Self> {
        let config = Self::read(Environment::of_process())?;
        match config.refusals.first() {
            Some(refusal) => Err(refusal.clone()),
            None => Ok(config),
        }
    }

    /// Reads settings without acting on [`Config::refusals`], for a caller that only shows them.
    pub fn read(environment: Environment) -> Result<Self> {
        let mut warnings = Vec::new();
        let file = environment.find_file(&mut warnings);
        let ini = file.as_ref().map(|file| Ini::read(file, &mut warnings)).transpose()?.unwrap_or_default();
        let values = vec![(Value::None, Origin::Default); keys::NAMES.len()];
        let mut config =
            Self { environment, file, ini, values, warnings, refusals: Vec::new(), found: OnceLock::new() };
        // Ours choose the dialect, which chooses among the other rows; many defaults lie under ANSIBLE_HOME.
        let comes_first = |setting: &&Setting| setting.name.starts_with("CALLSHEET_") || setting.name == "ANSIBLE_HOME";
        settings().iter().filter(comes_first).try_for_each(|setting| config.resolve(setting))?;
        let (dialect, _) = dialect(&config);
        // A setting that only the other dialect has keeps its default.
        for setting in settings().iter().filter(|setting| !setting.is_in(dialect)) {
            config.values[setting.key.index].0 = config.default_of(setting)?;
        }
        for setting in settings().iter().filter(|setting| !comes_first(setting) && setting.is_in(dialect)) {
            config.resolve(setting)?;
        }
        let file = config.file.as_ref().map(callsheet_bytes::from_os);
        config.values[keys::CONFIG_FILE.index].0 = file.into();
        config.warnings.dedup();
        Ok(config)
    }

    pub fn default_of(&self, setting: &Setting) -> Result<Value> {
        let Some(default) = setting.default else { return Ok(Value::None) };
        let home = self.values[keys::ANSIBLE_HOME.index].0.as_str().unwrap_or_default();
        let written = Written { text: &default.replace("{home}", home), under: setting.name, span: None };
        written.convert(setting, &self.environment, &mut Vec::new())
    }

    fn resolve(&mut self, setting: &'static Setting) -> Result<()> {
        let in_environment = setting.environment.iter().rev().find_map(|under| {
            Some((Written { text: self.environment.variable(under)?, under, span: None }, Origin::Environment(under)))
        });
        let in_file = setting.keys.iter().rev().find_map(|(section, under)| {
            let entry = self.ini.get(section, under)?;
            Some((Written { text: &entry.text, under, span: Some(entry.span) }, Origin::File(entry.span)))
        });
        let default = self.default_of(setting)?;
        let Some((written, origin)) = in_environment.or(in_file) else {
            self.values[setting.key.index] = (default, Origin::Default);
            return Ok(());
        };
        let value = match written.under {
            "NO_COLOR" => Value::Bool(!["", "0"].contains(&written.text)),
            // As in Ansible, an empty variable leaves a number at its default.
            _ if written.text.is_empty()
                && written.span.is_none()
                && matches!(setting.kind, Kind::Int | Kind::Float) =>
            {
                default.clone()
            }
            _ => written.convert(setting, &self.environment, &mut self.warnings)?,
        };
        let about = |what| Diagnostic::new(format!("`{}` {what}", written.under)).at(written.span);
        match setting.support {
            Support::Honoured => {}
            _ if value == default || is_built_in(setting, &value) => {}
            Support::Ignored => self.warnings.push(about("has no effect in callsheet")),
            Support::Refused => self.refusals.push(
                about("would change results, and callsheet does not support it")
                    .note(setting.description)
                    .hint("remove the setting, or run this project with Ansible"),
            ),
        }
        self.values[setting.key.index] = (value, origin);
        Ok(())
    }

    pub fn value<T>(&self, key: Key<T>) -> Value {
        self.values[key.index].0.clone()
    }

    pub fn origin<T>(&self, key: Key<T>) -> &Origin {
        &self.values[key.index].1
    }

    pub fn is_set<T>(&self, key: Key<T>) -> bool {
        *self.origin(key) != Origin::Default
    }

    pub fn flag(&self, key: Key<bool>) -> bool {
        matches!(self.values[key.index].0, Value::Bool(true))
    }

    pub fn int(&self, key: Key<i64>) -> Option<i64> {
        self.values[key.index].0.as_int()
    }

    pub fn text(&self, key: Key<String>) -> Option<String> {
        self.values[key.index].0.as_str().map(str::to_owned)
    }

    pub fn list(&self, key: Key<Vec<String>>) -> Vec<String> {
        self.items(key).map(str::to_owned).collect()
    }

    pub fn path(&self, key: Key<PathBuf>) -> Option<PathBuf> {
        self.values[key.index].0.as_str().map(callsheet_bytes::to_path)
    }

    pub fn paths(&self, key: Key<Vec<PathBuf>>) -> Vec<PathBuf> {
        self.items(key).map(callsheet_bytes::to_path).collect()
    }

    fn items<T>(&self, key: Key<Vec<T>>) -> impl Iterator<Item = &str> {
        self.values[key.index].0.one_or_many().iter().filter_map(Value::as_str)
    }

    /// Overrides a setting with what a flag gave.
    pub fn set<T>(&mut self, key: Key<T>, value: impl Into<Value>) {
        self.values[key.index] = (value.into(), Origin::CommandLine);
    }

    pub fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    pub fn warnings(&self) -> &[Diagnostic] {
        &self.warnings
    }

    /// Settings that would change a result and that we don't honour.
    pub fn refusals(&self) -> &[Diagnostic] {
        &self.refusals
    }

    /// The text of any key in the file, known to us or not.
    pub fn raw(&self, section: &str, key: &str) -> Option<&str> {
        self.ini.get(section, key).map(|entry| entry.text.as_str())
    }

    /// The sections and keys of the file that are no setting of ours, in the order written.
    pub fn unknown_keys(&self) -> Vec<(Span, &str, &str)> {
        let unknown = self.ini.entries().filter(|(section, key, _)| !table::is_key(section, key));
        let mut unknown: Vec<_> = unknown.map(|(section, key, entry)| (entry.span, section, key)).collect();
        unknown.sort();
        unknown
    }

    pub fn environment(&self) -> &Environment {
        &self.environment
    }

    fn found(&self) -> &installed::Found {
        self.found.get_or_init(|| installed::find(self.text(keys::CALLSHEET_PYTHON).as_deref(), &self.environment))
    }
}

/// Whether a value only asks for Jinja extensions that are always on.
fn is_built_in(setting: &Setting, value: &Value) -> bool {
    let always_on = |name: &Value| matches!(name.as_str(), Some("jinja2.ext.do" | "jinja2.ext.loopcontrols"));
    setting.name == "DEFAULT_JINJA2_EXTENSIONS" && value.as_list().is_some_and(|names| names.iter().all(always_on))
}

/// The dialect, and a few words on why it was chosen.
pub fn dialect(config: &Config) -> (Dialect, String) {
    let named = config.text(keys::CALLSHEET_DIALECT).unwrap_or_default();
    if let Some(dialect) = [Dialect::Classic, Dialect::Modern].into_iter().find(|dialect| dialect.name() == named) {
        let why = match config.origin(keys::CALLSHEET_DIALECT) {
            Origin::File(span) => format!("set in {span}"),
            _ => "set by CALLSHEET_DIALECT".to_owned(),
        };
        return (dialect, why);
    }
    match installed(config) {
        Some(installed) => (installed.dialect(), format!("ansible-core {} is installed", installed.version)),
        None => (Dialect::Classic, "no ansible-core was found".to_owned()),
    }
}

/// The Python to run Ansible's plugins with, unless there is none or the user forbade it.
pub fn python(config: &Config) -> Option<PathBuf> {
    config.found().python.clone()
}

/// The user's ansible-core.
pub fn installed(config: &Config) -> Option<&Installed> {
    config.found().installed.as_ref()
}
