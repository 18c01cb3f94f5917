//! From the arguments of a task to a module's struct, with Ansible's coercions and wording.

mod coerce;
mod mask;
mod types;

pub(crate) use coerce::boolean;
pub(crate) use mask::mask;
pub(crate) use types::{Arg, Forwarded, NotNative, Presence, choices};

use crate::prelude::*;
use crate::text::python_str;
use crate::{Kind, OptionSpec, Spec};

/// Implemented by `#[derive(Args)]`.
pub(crate) trait Args: Sized {
    const SUMMARY: &'static str;

    fn declare(schema: &mut Schema);

    fn read(values: &mut Values) -> Result<Self>;
}

#[derive(Default)]
pub(crate) struct Schema {
    pub options: Vec<OptionSpec>,
    /// Space-separated names, of which at most one may be given.
    pub exclusive: Vec<&'static str>,
    /// Space-separated names, of which at least one must be given.
    pub one_of: Vec<&'static str>,
    pub forwards: bool,
}

impl Schema {
    pub fn add<T: Arg>(&mut self, mut option: OptionSpec) {
        option.default = option.default.or(T::DEFAULT);
        option.required |= option.default.is_none() && !T::OPTIONAL;
        if option.choices.is_empty() {
            option.choices = T::CHOICES;
        }
        self.options.push(option);
    }
}

/// Validated arguments under their main names.
pub(crate) struct Values<'a> {
    members: Map,
    host: &'a Host<'a>,
}

impl Values<'_> {
    pub fn take<T: Arg>(&mut self, name: &str) -> Result<T> {
        let value = self.members.swap_remove(name).unwrap_or_default();
        T::from_json(value, self.host).ok_or_else(|| Failure::new(format!("argument '{name}' has an invalid value")))
    }

    /// For the options that Ansible passes over when they are empty, as `default('')` leaves them.
    pub fn take_unless_empty<T: Arg>(&mut self, name: &str) -> Result<Option<T>> {
        if self.members.get(name).is_some_and(|value| value == "") {
            self.members.swap_remove(name);
        }
        self.take(name)
    }
}

/// An option that another option's value makes necessary, as in `needed(&self.src, "state is mounted", "src")`.
pub(crate) fn needed<'a, T>(option: &'a Option<T>, because: &str, name: &str) -> Result<&'a T> {
    option.as_ref().ok_or_else(|| Failure::new(format!("{because} but all of the following are missing: {name}")))
}

/// Whether the task sets one of these options, going by the arguments as given.
pub(crate) fn any_given(args: &Map, names: &[&str]) -> bool {
    names.iter().filter_map(|name| args.get(*name)).any(|value| !value.is_null() && value != "")
}

pub(crate) fn validate<'a>(spec: &Spec, mut given: Map, host: &'a Host) -> Result<Values<'a>> {
    let mut members = Map::new();
    for option in &spec.options {
        let mut value = given.shift_remove(option.name);
        for alias in option.aliases {
            if let Some(aliased) = given.shift_remove(*alias)
                && value.replace(aliased).is_some()
            {
                host.warn(format!("Both option {} and its alias {alias} are set.", option.name));
            }
        }
        if value.is_none() && option.name == "unsafe_writes" {
            value = host.variable("ANSIBLE_UNSAFE_WRITES").map(Json::from);
        }
        if value == Some(Json::Null) && (option.required || option.default.is_some()) {
            value = Some(in_place_of_null(option, host)?);
        }
        if let Some(value) = value.filter(|value| !value.is_null()) {
            if option.no_log {
                host.keep_secret(&python_str(&value));
            }
            members.insert(option.name.to_owned(), value);
        }
    }
    check_presence(spec, &members)?;
    for option in &spec.options {
        if let Some(value) = members.swap_remove(option.name).or_else(|| option.default.map(Json::from)) {
            let value = check_choices(option, coerce::coerce(option, value)?)?;
            members.insert(option.name.to_owned(), value);
        }
    }
    if !spec.forwards && !given.is_empty() {
        return Err(unknown_options(spec, &given));
    }
    members.extend(given);
    Ok(Values { members, host })
}

/// Null does not stand for an option's default.
fn in_place_of_null(option: &OptionSpec, host: &Host) -> Result<Json> {
    match option.kind {
        Kind::Text | Kind::Path if host.rules.null_is_empty_text => Ok("".into()),
        Kind::Text | Kind::Path => Err(coerce::mismatch(option, &Json::Null)),
        // Ansible refuses it too, except for the few flags to which it gives no default.
        _ => fall_back!("null as the value of {}", option.name),
    }
}

fn check_presence(spec: &Spec, members: &Map) -> Result<()> {
    let count = |names: &str| names.split(' ').filter(|name| members.contains_key(*name)).count();
    if let Some(names) = spec.exclusive.iter().find(|names| count(names) > 1) {
        bail!("parameters are mutually exclusive: {}", names.replace(' ', "|"));
    }
    let missing = spec.options.iter().filter(|option| option.required && !members.contains_key(option.name));
    let missing = sorted(missing.map(|option| option.name));
    if !missing.is_empty() {
        bail!("missing required arguments: {missing}");
    }
    if let Some(names) = spec.one_of.iter().find(|names| count(names) == 0) {
        bail!("one of the following is required: {}", names.replace(' ', ", "));
    }
    Ok(())
}

fn check_choices(option: &OptionSpec, value: Json) -> Result<Json> {
    let allowed = |value: &Json| option.choices.contains(&python_str(value).as_str());
    if option.choices.is_empty() || allowed(&value) {
        return Ok(value);
    }
    let (name, choices) = (option.name, option.choices.join(", "));
    if let (Kind::List, Json::Array(items)) = (option.kind, &value) {
        let unknown: Vec<String> = items.iter().filter(|item| !allowed(item)).map(python_str).collect();
        if unknown.is_empty() {
            return Ok(value);
        }
        bail!("value of {name} must be one or more of: {choices}. Got no match for: {}", unknown.join(", "));
    }
    // YAML has read `upgrade: yes` as a boolean.
    let same_truth = |choice: &&&str| boolean(&Json::from(**choice)) == boolean(&value);
    match option.choices.iter().find(same_truth) {
        Some(choice) if value == "True" || value == "False" => Ok(Json::from(*choice)),
        _ => bail!("value of {name} must be one of: {choices}, got: {}", python_str(&value)),
    }
}

fn unknown_options(spec: &Spec, unknown: &Map) -> Failure {
    let public = || spec.options.iter().filter(|option| !option.name.starts_with('_'));
    let mut supported = sorted(public().map(|option| option.name));
    let aliases = sorted(public().flat_map(|option| option.aliases.iter().copied()));
    if !aliases.is_empty() {
        supported += &format!(" ({aliases})");
    }
    let unknown = sorted(unknown.keys().map(String::as_str));
    Failure::new(format!(
        "Unsupported parameters for ({}) module: {unknown}. Supported parameters include: {supported}.",
        spec.name
    ))
}

fn sorted<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let mut names: Vec<&str> = names.collect();
    names.sort_unstable();
    names.join(", ")
}
