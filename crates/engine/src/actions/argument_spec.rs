//! `validate_argument_spec`: checks a role's or play's variables. It neither converts nor defaults them.

use callsheet_playbook::parse_pairs;
use callsheet_templar::{Error, Scope};
use callsheet_value::{Dict, Trust, Value, dict, json, literal};

use super::Args;
use crate::task::{Call, Plan};

pub(super) fn validate(call: &Call<'_>, args: Args) -> Result<Plan, Error> {
    let written = args.get("argument_spec").ok_or_else(|| Error::new("\"argument_spec\" arg is required in args"))?;
    let spec = if written.as_dict().is_some() { written.clone() } else { call.scope.render(written)? };
    let wrong_type = |name, value: &Value| {
        Error::new(format!("Incorrect type for {name}, expected dict and got <class '{}'>", value.type_name()))
    };
    let options = spec.as_dict().ok_or_else(|| wrong_type("argument_spec", &spec))?;
    let mut given = Dict::new();
    for name in options.keys() {
        given.extend(call.scope.variable(&name.to_text())?.map(|value| (name, value)));
    }
    if let Some(provided) = args.get("provided_arguments") {
        given.extend(provided.as_dict().ok_or_else(|| wrong_type("provided_arguments", provided))?.iter());
    }
    let mut check =
        Check { scope: &call.scope, shows_classes: call.engine().rules.types_show_as_classes, errors: Vec::new() };
    check.options(options, &given, &Dict::new(), "");
    let about = dict! { "validate_args_context" => args.get("validate_args_context").cloned().unwrap_or(Dict::new().into()), "changed" => false };
    let verdict = match check.errors.is_empty() {
        true => dict! { "msg" => "The arg spec validation passed" },
        false => dict! {
            "failed" => true, "msg" => format!("Validation of arguments failed:\n{}", check.errors.join("\n")),
            "argument_spec_data" => spec.with_trust(Trust::Unsafe), "argument_errors" => Value::list(check.errors),
        },
    };
    Ok(about.merged(&verdict, false).into())
}

struct Check<'a> {
    scope: &'a Scope,
    shows_classes: bool,
    errors: Vec<String>,
}

fn joined<'v>(values: impl IntoIterator<Item = &'v Value>, by: &str) -> String {
    values.into_iter().map(Value::to_text).collect::<Vec<_>>().join(by)
}

fn place(within: &str) -> String {
    if within.is_empty() { String::new() } else { format!(" found in {within}") }
}

impl Check<'_> {
    fn field(&self, spec: &Dict, name: &str) -> Option<Value> {
        spec.get(name)
            .map(|value| self.scope.render(value).unwrap_or_else(|_| value.clone()))
            .filter(|value| !value.is_none())
    }

    /// `parent` is the option that holds these, with its rules about them; `within` names it.
    fn options(&mut self, options: &Dict, given: &Dict, parent: &Dict, within: &str) {
        self.relations(parent, given, &place(within));
        let (mut known, mut missing, mut present) = (Vec::new(), Vec::new(), Vec::new());
        for (name, spec) in options.iter() {
            let (name, spec) = (name.to_text(), spec.as_dict().cloned().unwrap_or_default());
            let names: Vec<_> = [name.clone()].into_iter().chain(Args(spec.clone()).texts("aliases")).collect();
            let (is_required, default) = (
                self.field(&spec, "required").and_then(|it| it.as_bool_like()) == Some(true),
                self.field(&spec, "default"),
            );
            match names.iter().find_map(|name| given.get(name)).cloned().or(default.clone()) {
                None if is_required => missing.push(name),
                Some(value) if !value.is_none() || is_required || default.is_some() => {
                    present.push((name, spec, value))
                }
                _ => {}
            }
            known.extend(names);
        }
        missing.sort();
        known.sort();
        if !missing.is_empty() {
            self.errors.push(format!("missing required arguments: {}{}", missing.join(", "), place(within)));
        }
        present.iter().for_each(|(name, spec, value)| self.option(name, spec, value, within));
        let prefix = if within.is_empty() { String::new() } else { format!("{}.", within.replace(" -> ", ".")) };
        let unknown: Vec<_> = given
            .keys()
            .map(Value::to_text)
            .filter(|name| !known.contains(name))
            .map(|name| format!("{prefix}{name}"))
            .collect();
        if !unknown.is_empty() {
            self.errors.push(format!("{}. Supported parameters include: {}.", unknown.join(", "), known.join(", ")));
        }
    }

    fn relations(&mut self, rules: &Dict, given: &Dict, place: &str) {
        let groups =
            |rule| rules.get(rule).and_then(Value::as_list).unwrap_or_default().iter().filter_map(Value::as_list);
        let present = |names: &[Value]| names.iter().filter(|name| given.get_any(name).is_some()).count();
        for names in groups("mutually_exclusive").filter(|names| present(names) > 1) {
            self.errors.push(format!("parameters are mutually exclusive: {}{place}", joined(names, "|")));
        }
        for names in groups("required_together").filter(|names| (1..names.len()).contains(&present(names))) {
            self.errors.push(format!("parameters are required together: {}{place}", joined(names, ", ")));
        }
        for names in groups("required_one_of").filter(|names| present(names) == 0) {
            self.errors.push(format!("one of the following is required: {}{place}", joined(names, ", ")));
        }
        for rule in groups("required_if") {
            let [name, value, Value::List(needed), any @ ..] = rule else { continue };
            let (word, least) =
                if any.first().is_some_and(Value::is_truthy) { ("any", 1) } else { ("all", needed.len()) };
            if given.get_any(name) == Some(value) && present(needed) < least {
                let missing = joined(needed.iter().filter(|name| given.get_any(name).is_none()), ", ");
                self.errors
                    .push(format!("{name} is {value} but {word} of the following are missing: {missing}{place}"));
            }
        }
        for (name, needed) in rules.get("required_by").and_then(Value::as_dict).into_iter().flat_map(Dict::iter) {
            let needed = needed.one_or_many();
            if given.get_any(name).is_some() && present(needed) < needed.len() {
                self.errors.push(format!("missing parameter(s) required by '{name}': {}{place}", joined(needed, ", ")));
            }
        }
    }

    fn option(&mut self, name: &str, spec: &Dict, value: &Value, within: &str) {
        let found_in = if within.is_empty() { String::new() } else { format!(" found in '{within}'") };
        let kind = self.field(spec, "type").map_or("str".into(), |kind| kind.to_text());
        let Some(mut value) = converted(value, &kind) else {
            let found =
                if self.shows_classes { format!("<class '{}'>", value.type_name()) } else { value.type_name().into() };
            let why = match kind.as_str() {
                "str" => format!("'{value}' is not a string and conversion is not allowed"),
                "int" => format!("\"{}\" cannot be converted to an int", value.repr()),
                _ => format!("<class '{}'> cannot be converted to a {kind}", value.type_name()),
            };
            return self.errors.push(format!(
                "argument '{name}' is of type {found}{found_in} and we were unable to convert to {kind}: {why}"
            ));
        };
        if let (Value::List(items), Some(kind)) = (&value, self.field(spec, "elements").map(|kind| kind.to_text())) {
            let refused = |item: &Value| {
                format!(
                    "Elements value for option '{name}'{found_in} is of type {} and we were unable to convert to {kind}",
                    item.type_name()
                )
            };
            value = Value::list(
                items
                    .iter()
                    .filter_map(|item| converted(item, &kind).ok_or_else(|| self.errors.push(refused(item))).ok()),
            );
        }
        let members = value.one_or_many();
        if let Some(Value::List(choices)) = self.field(spec, "choices") {
            let means = |choice: &Value, member: &Value| {
                choice == member
                    || matches!(member.as_str(), Some("True" | "False"))
                        && choice.as_bool_like() == member.as_bool_like()
            };
            let wrong: Vec<_> =
                members.iter().filter(|member| !choices.iter().any(|choice| means(choice, member))).collect();
            let (how_many, got) =
                if value.as_list().is_some() { ("one or more", ". Got no match for") } else { ("one", ", got") };
            if !wrong.is_empty() {
                self.errors.push(format!(
                    "value of {name} must be {how_many} of: {}{got}: {}{}",
                    joined(choices.iter(), ", "),
                    joined(wrong, ", "),
                    place(within)
                ));
            }
        }
        if let Some(Value::Dict(options)) = spec.get("options") {
            let within = if within.is_empty() { name.to_owned() } else { format!("{within} -> {name}") };
            members.iter().filter_map(Value::as_dict).for_each(|member| self.options(options, member, spec, &within));
        }
    }
}

/// The value as that type, if Ansible can make it one.
fn converted(value: &Value, kind: &str) -> Option<Value> {
    match (kind, value) {
        ("raw", _)
        | ("list", Value::List(_))
        | ("dict", Value::Dict(_))
        | ("int", Value::Int(_) | Value::BigInt(_)) => Some(value.clone()),
        (_, Value::None) => None,
        ("str" | "path", _) => Some(value.to_text().into()),
        ("bool", _) => value.as_bool_like().map(Value::from),
        ("int", _) => {
            value.as_number_like().filter(|number| number.fract() == 0.0).map(|number| Value::Int(number as i64))
        }
        ("float", _) => value.as_number_like().map(Value::from),
        ("list", Value::Str(text)) => Some(Value::list(text.split(','))),
        ("list", Value::Int(_) | Value::Float(_) | Value::Bool(_)) => Some(Value::list([value.to_text()])),
        ("dict", Value::Str(text)) if text.starts_with('{') => {
            json::parse(text, Trust::Plain).ok().or_else(|| literal::parse(text, Trust::Plain))
        }
        ("dict", Value::Str(text)) if text.contains('=') => {
            parse_pairs(&text.replace(',', " ").into(), false).ok().map(Value::from)
        }
        ("json" | "jsonarg", Value::Str(_) | Value::List(_) | Value::Dict(_)) => Some(value.clone()),
        ("bytes" | "bits", _) => value.to_text().starts_with(|c: char| c.is_ascii_digit()).then(|| value.clone()),
        _ => None,
    }
}
