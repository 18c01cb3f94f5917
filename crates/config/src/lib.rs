//! Settings: Ansible's, from `ansible.cfg` and `ANSIBLE_*`, and our own, all from one table.

mod convert;
mod ini;
mod installed;
mod surroundings;
mod table;
mod version;

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use callsheet_source::{Diagnostic, Result, Span};
use callsheet_value::{Dialect, Value};

use convert::Written;
use ini::Ini;
pub use installed::Installed;
pub use surroundings::Surroundings;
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
    around: Surroundings,
    file: Option<PathBuf>,
    ini: Ini,
    values: HashMap<&'static str, (Value, Origin)>,
    warnings: Vec<Diagnostic>,
    refusals: Vec<Diagnostic>,
    found: OnceLock<installed::Found>,
}

impl Config {
    /// The settings of this process. One that would change a result, and that we don't honour, is an error.
    pub fn load() -> Result<Self> {
        let config = Self::read(Surroundings::of_process())?;
        match config.refusals.first() {
            Some(refusal) => Err(refusal.clone()),
            None => Ok(config),
        }
    }

    /// Reads settings without acting on [`Config::refusals`], for a caller that only shows them.
    pub fn read(around: Surroundings) -> Result<Self> {
        let mut warnings = Vec::new();
        let file = around.find_file(&mut warnings);
        let ini = file.as_ref().map(|file| Ini::read(file, &mut warnings)).transpose()?.unwrap_or_default();
        let (values, refusals, found) = Default::default();
        let mut config = Self { around, file, ini, values, warnings, refusals, found };
        // Ours choose the dialect, which chooses among the other rows; many defaults lie under ANSIBLE_HOME.
        let comes_first = |setting: &&Setting| setting.name.starts_with("CALLSHEET_") || setting.name == "ANSIBLE_HOME";
        settings().iter().filter(comes_first).try_for_each(|setting| config.resolve(setting))?;
        let (dialect, _) = dialect(&config);
        for setting in settings().iter().filter(|setting| !comes_first(setting)) {
            if setting.is_in(dialect) {
                config.resolve(setting)?;
            } else if !config.values.contains_key(setting.name) {
                config.values.insert(setting.name, (config.default_of(setting)?, Origin::Default));
            }
        }
        let file = config.file.as_ref().map(|file| file.to_string_lossy().into_owned());
        config.values.insert("CONFIG_FILE", (file.into(), Origin::Default));
        config.warnings.dedup();
        Ok(config)
    }

    pub fn default_of(&self, setting: &Setting) -> Result<Value> {
        let Some(default) = setting.default else { return Ok(Value::None) };
        let home = self.get("ANSIBLE_HOME").and_then(Value::as_str).unwrap_or_default();
        let written = Written { text: &default.replace("{home}", home), under: setting.name, span: None };
        written.convert(setting, &self.around, &mut Vec::new())
    }

    fn resolve(&mut self, setting: &'static Setting) -> Result<()> {
        let in_environment = setting.environment.iter().rev().find_map(|under| {
            Some((Written { text: self.around.variable(under)?, under, span: None }, Origin::Environment(under)))
        });
        let in_file = setting.keys.iter().rev().find_map(|(section, under)| {
            let entry = self.ini.get(section, under)?;
            Some((Written { text: &entry.text, under, span: Some(entry.span) }, Origin::File(entry.span)))
        });
        let default = self.default_of(setting)?;
        let Some((written, origin)) = in_environment.or(in_file) else {
            self.values.insert(setting.name, (default, Origin::Default));
            return Ok(());
        };
        let value = match written.under {
            "NO_COLOR" => Value::Bool(!["", "0"].contains(&written.text)),
            _ => written.convert(setting, &self.around, &mut self.warnings)?,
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
        self.values.insert(setting.name, (value, origin));
        Ok(())
    }

    /// A setting's value, or `None` if there is no such setting. For names that the user wrote.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.values.get(name).map(|(value, _)| value)
    }

    fn known(&self, name: &str) -> &(Value, Origin) {
        static UNSET: (Value, Origin) = (Value::None, Origin::Default);
        debug_assert!(self.values.contains_key(name), "{name} is not in settings.txt");
        self.values.get(name).unwrap_or(&UNSET)
    }

    pub fn value(&self, name: &str) -> Value {
        self.known(name).0.clone()
    }

    pub fn origin(&self, name: &str) -> &Origin {
        &self.known(name).1
    }

    pub fn is_set(&self, name: &str) -> bool {
        *self.origin(name) != Origin::Default
    }

    pub fn flag(&self, name: &str) -> bool {
        matches!(self.known(name).0, Value::Bool(true))
    }

    pub fn int(&self, name: &str) -> Option<i64> {
        self.known(name).0.as_int()
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.known(name).0.as_str().map(str::to_owned)
    }

    pub fn list(&self, name: &str) -> Vec<String> {
        let value = &self.known(name).0;
        let items = value.one_or_many();
        items.iter().filter_map(Value::as_str).map(str::to_owned).collect()
    }

    pub fn path(&self, name: &str) -> Option<PathBuf> {
        self.text(name).map(PathBuf::from)
    }

    pub fn paths(&self, name: &str) -> Vec<PathBuf> {
        self.list(name).into_iter().map(PathBuf::from).collect()
    }

    /// Overrides a setting with what a flag gave.
    pub fn set(&mut self, name: &'static str, value: impl Into<Value>) {
        self.values.insert(name, (value.into(), Origin::CommandLine));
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

    pub fn surroundings(&self) -> &Surroundings {
        &self.around
    }

    fn found(&self) -> &installed::Found {
        self.found.get_or_init(|| installed::find(self.text("CALLSHEET_PYTHON").as_deref(), &self.around))
    }
}

/// Whether a value only asks for Jinja extensions that are always on.
fn is_built_in(setting: &Setting, value: &Value) -> bool {
    let always_on = |name: &Value| matches!(name.as_str(), Some("jinja2.ext.do" | "jinja2.ext.loopcontrols"));
    setting.name == "DEFAULT_JINJA2_EXTENSIONS" && value.as_list().is_some_and(|names| names.iter().all(always_on))
}

/// The dialect, and a few words on why it was chosen.
pub fn dialect(config: &Config) -> (Dialect, String) {
    let named = config.text("CALLSHEET_DIALECT").unwrap_or_default();
    if let Some(dialect) = [Dialect::Classic, Dialect::Modern].into_iter().find(|dialect| dialect.name() == named) {
        let why = match config.origin("CALLSHEET_DIALECT") {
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
