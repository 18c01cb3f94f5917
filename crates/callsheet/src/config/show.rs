//! Settings as `ansible-config` prints them.

use std::collections::BTreeMap;

use callsheet_config::{Config, Kind, Origin, ServerOption, Setting, Support, galaxy_servers};
use callsheet_value::{Dialect, Dict, Value, dict};

/// The plugins whose options we read, by type.
const PLUGINS: [(&str, &[&str]); 7] = [
    ("become", &["su", "sudo"]),
    ("cache", &["jsonfile"]),
    ("callback", &["default"]),
    ("connection", &["ssh"]),
    ("inventory", &["constructed", "script", "yaml"]),
    ("shell", &["sh"]),
    ("vars", &["host_group_vars"]),
];

/// The settings asked for: the base ones if any, and plugins' by type and name.
#[derive(Default)]
pub struct Chosen {
    base: Option<Vec<&'static Setting>>,
    plugins: BTreeMap<&'static str, BTreeMap<&'static str, Vec<&'static Setting>>>,
    is_everything: bool,
}

fn option_name(setting: &Setting) -> &'static str {
    setting.name.rsplit('.').next().unwrap_or_default()
}

impl Chosen {
    pub fn of(settings: impl Iterator<Item = &'static Setting>, kind: &str, names: &[String]) -> Self {
        let base = ["all", "base"].contains(&kind).then(Vec::new);
        let mut chosen = Self { base, is_everything: kind == "all", ..Self::default() };
        let mut settings: Vec<_> = settings.collect();
        settings.sort_by_key(|setting| setting.name);
        for setting in settings {
            let Some((plugin, _)) = setting.name.split_once('.') else {
                chosen.base.iter_mut().for_each(|base| base.push(setting));
                continue;
            };
            let is_named = names.is_empty() || names.iter().any(|name| name.rsplit('.').next() == Some(plugin));
            let family =
                PLUGINS.iter().find(|(family, plugins)| plugins.contains(&plugin) && [*family, "all"].contains(&kind));
            if let Some((family, _)) = family.filter(|_| is_named) {
                chosen.plugins.entry(family).or_default().entry(plugin).or_default().push(setting);
            }
        }
        chosen
    }

    fn all(&self) -> impl Iterator<Item = &'static Setting> {
        self.base.iter().chain(self.plugins.values().flat_map(BTreeMap::values)).flatten().copied()
    }

    /// `dump`, for people.
    pub fn values_as_text(&self, config: &Config, only_changed: bool) -> String {
        let line = |setting: &&Setting| {
            format!("{}({}) = {}\n", option_name(setting), origin(config, setting), config.value(setting.key))
        };
        let mut text: String = self.base.iter().flatten().map(line).collect();
        if self.base.is_some() {
            text += &galaxy_servers_as_text(config, only_changed);
        }
        for (family, plugins) in &self.plugins {
            if self.is_everything {
                text += &format!("\n\n{}:\n{}\n", family.to_uppercase(), "=".repeat(family.len()));
            }
            for (plugin, settings) in plugins {
                text += &format!("\n{plugin}:\n{}\n", "_".repeat(plugin.len()));
                text.extend(settings.iter().map(line));
            }
        }
        text
    }

    /// `dump`, for programs.
    pub fn values(&self, config: &Config) -> Value {
        let entry = |setting: &&Setting| -> Value {
            dict! { "name" => option_name(setting), "origin" => origin(config, setting), "value" => config.value(setting.key) }.into()
        };
        let mut entries: Vec<Value> = self.base.iter().flatten().map(entry).collect();
        entries.extend(self.base.as_ref().map(|_| dict! { "GALAXY_SERVERS" => galaxy_server_values(config) }.into()));
        for (family, plugins) in &self.plugins {
            let plugins =
                plugins.iter().map(|(plugin, settings)| dict! { *plugin => Value::list(settings.iter().map(entry)) });
            match self.is_everything {
                true => {
                    entries.push(dict! { format!("{}_PLUGINS", family.to_uppercase()) => Value::list(plugins) }.into())
                }
                false => entries.extend(plugins.map(Value::from)),
            }
        }
        entries.into()
    }

    /// `list`.
    pub fn definitions(&self, config: &Config) -> Value {
        let define = |settings: &[&Setting]| -> Dict {
            settings.iter().map(|it| (option_name(it), definition(it, config))).collect()
        };
        let mut listed = define(self.base.as_deref().unwrap_or_default());
        let families = self.plugins.iter().map(|(family, plugins)| {
            (
                family.to_uppercase(),
                plugins.iter().map(|(plugin, settings)| (*plugin, define(settings))).collect::<Dict>(),
            )
        });
        listed.extend(Some(("PLUGINS", families.collect::<Dict>())).filter(|(_, families)| !families.is_empty()));
        listed.into()
    }

    /// `init`: a file that sets each to its default, or with `disabled` only mentions it.
    pub fn sample(&self, as_environment: bool, disabled: bool) -> String {
        let mut sections = BTreeMap::<_, BTreeMap<_, _>>::new();
        for setting in self.all() {
            let default = setting.default.unwrap_or_default().replace("{home}", "~/.ansible");
            let default = if setting.kind == Kind::Bool {
                default.replace("true", "True").replace("false", "False")
            } else {
                default
            };
            // No text stands for "unset", and a default that is written out counts as the user's choice.
            let is_off = disabled || setting.default.is_none() || setting.name == "DEFAULT_FORKS";
            let (section, key, line) = match (setting.environment.first(), setting.keys.last()) {
                (Some(name), _) if as_environment => (
                    "",
                    *name,
                    format!("{}{name}={}", if is_off { "#" } else { "" }, callsheet_protocol::shell_quote(&default)),
                ),
                (_, Some((section, key))) if !as_environment => {
                    (*section, *key, format!("{}{key}={default}", if is_off { ";" } else { "" }))
                }
                _ => continue,
            };
            let text = format!("# ({}) {}\n{line}\n\n", type_name(setting), setting.description);
            sections.entry(section).or_default().entry(key).or_insert(text);
        }
        let mut sections: Vec<_> = sections.into_iter().collect();
        sections.sort_by_key(|(section, _)| *section != "defaults");
        let header = |section: &str| if as_environment { String::new() } else { format!("[{section}]\n") };
        sections
            .into_iter()
            .flat_map(|(section, keys)| [header(section)].into_iter().chain(keys.into_values()))
            .collect()
    }
}

fn galaxy_servers_as_text(config: &Config, only_changed: bool) -> String {
    let mut text = String::from("\nGALAXY_SERVERS:\n");
    for (index, (server, mut options)) in galaxy_servers(config).into_iter().enumerate() {
        options.retain(|option| option.is_set || !only_changed);
        options.sort_by_key(|option| option.name);
        text += &format!("{}\n{server}\n{}\n", if index == 0 { "\n" } else { "" }, "=".repeat(server.len()));
        text.extend(options.iter().map(|option| format!("{}({}) = {}\n", option.name, option.origin, option.value)));
    }
    text
}

/// As in Ansible, `--only-changed` leaves none of these out.
fn galaxy_server_values(config: &Config) -> Dict {
    let row = |it: ServerOption| (it.name, Value::list([it.name.into(), it.value, it.origin.into(), Value::None]));
    let entry = |it: ServerOption| dict! { "name" => it.name, "origin" => it.origin, "type" => Value::None, "value" => it.value };
    let (dialect, _) = callsheet_config::dialect(config);
    let shown = |options: Vec<ServerOption>| match dialect {
        Dialect::Classic => options.into_iter().map(row).collect::<Dict>().into(),
        Dialect::Modern => Value::list(options.into_iter().map(entry)),
    };
    galaxy_servers(config).into_iter().map(|(server, options)| (server, shown(options))).collect()
}

fn origin(config: &Config, setting: &Setting) -> String {
    if setting.name == "CONFIG_FILE" { String::new() } else { config.origin(setting.key).to_string() }
}

pub fn is_changed(config: &Config, setting: &Setting) -> bool {
    setting.name == "CONFIG_FILE" || *config.origin(setting.key) != Origin::Default
}

fn type_name(setting: &Setting) -> &'static str {
    match setting.kind {
        Kind::Bool => "boolean",
        Kind::Int => "integer",
        Kind::Text => "string",
        other => other.name(),
    }
}

fn definition(setting: &Setting, config: &Config) -> Dict {
    let mut definition = dict! {
        "default" => config.default_of(setting).unwrap_or_default(),
        "description" => setting.description,
        "env" => Value::list(setting.environment.iter().map(|name| dict! { "name" => *name })),
        "ini" => Value::list(setting.keys.iter().map(|(section, key)| dict! { "key" => *key, "section" => *section })),
        "type" => type_name(setting),
    };
    definition.extend((!setting.choices.is_empty()).then(|| ("choices", Value::list(setting.choices.iter().copied()))));
    match setting.support {
        Support::Honoured => None,
        Support::Ignored => definition.insert("callsheet", "ignored"),
        Support::Refused => definition.insert("callsheet", "refused"),
    };
    definition
}
