//! JSON and YAML.

use callsheet_jinja::call::{Builtin, Named, Raw};
use callsheet_jinja::{Context, Result, access, bail, builtins};
use callsheet_value::{Dict, Form, Holds, Str, Trust, Value, json};
use callsheet_yaml::{DumpOptions, Style};

use crate::general::verbatim;
use crate::rules::Rules;

pub(crate) const FILTERS: &[Builtin] = builtins![
    "to_json" => to_json(context, value, options),
    "to_nice_json" => to_nice_json(context, value, indent = 4, sort_keys = true, options),
    "tojson" => to_html_json(value, indent),
    "from_json" => from_json(context, value, profile),
    "to_yaml" => to_yaml(context, value, options),
    "to_nice_yaml" => to_nice_yaml(context, value, indent = 4, options),
    "from_yaml" => from_yaml(value),
    "from_yaml_all" => from_yaml_all(context, value),
];

const MAX_INDENT: i64 = 1000;

/// JSON with each level indented by a number of spaces, or by a text.
fn indented_json(value: &Value, indent: &Value, options: json::Options) -> Result<String> {
    let indent_by = |width: usize| json::try_dump(value, &json::Options { indent: Some(width), ..options.clone() });
    match (indent.as_index(), indent.as_str()) {
        _ if indent.is_none() => json::try_dump(value, &options),
        (Some(count @ ..=MAX_INDENT), _) => indent_by(count.max(0) as usize),
        (_, Some(unit)) => {
            let margin = |line: &str| unit.repeat(line.len() - line.trim_start().len()) + line.trim_start();
            Ok(indent_by(1)?.split_inclusive('\n').map(margin).collect())
        }
        _ => bail!("indent must be a number of spaces or a text, not {}", indent.repr()),
    }
}

fn with_text_keys(value: &Value) -> Value {
    let text = |key: &Value| match key {
        Value::None | Value::Bool(_) | Value::Int(_) | Value::Float(_) => {
            json::dump(key, &json::Options::default()).into()
        }
        _ => key.clone(),
    };
    match value {
        Value::Dict(dict) => Value::Dict(dict.iter().map(|(key, value)| (text(key), with_text_keys(value))).collect()),
        Value::List(items) | Value::Tuple(items) => Value::list(items.iter().map(with_text_keys)),
        _ => value.clone(),
    }
}

/// The other profiles write the tags that Ansible keeps on its own values.
fn check_profile(profile: &Value) -> Result<()> {
    if profile.is_none() || profile.as_str() == Some("tagless") {
        return Ok(());
    }
    bail!("the JSON profile {} is not supported; leave `profile` out", profile.repr())
}

fn dump_json(
    context: &dyn Context,
    value: &Value,
    mut indent: Value,
    mut options: json::Options,
    given: &Dict,
) -> Result<Value> {
    let has_profiles = Rules::of(context).json_has_profiles;
    for (name, setting) in given.iter() {
        match (name.as_str().unwrap_or_default(), setting.as_list()) {
            ("indent", _) => indent = setting.clone(),
            ("sort_keys", _) => options.sort_keys = setting.is_truthy(),
            ("ensure_ascii", _) => options.ensure_ascii = setting.is_truthy(),
            ("separators", Some([item, key])) => options.separators = Some((item.to_text(), key.to_text())),
            ("separators", _) if setting.is_none() => options.separators = None,
            ("profile", _) if has_profiles => check_profile(setting)?,
            ("vault_to_text" | "preprocess_unsafe", _) if has_profiles => {}
            ("vault_to_text", _) => options.mark_vaulted = !setting.is_truthy(),
            ("preprocess_unsafe", _) => options.mark_unsafe = setting.is_truthy(),
            ("allow_nan", _) => options.allow_nan = setting.is_truthy(),
            // A key that JSON cannot hold is an error either way, and no value holds itself.
            ("check_circular" | "skipkeys", _) => {}
            _ => bail!("to_json got an unexpected or malformed argument '{name}'"),
        }
    }
    let mut value = access::settle_keeping_vaults(value)?;
    if options.sort_keys && Rules::of(context).json_sorts_keys_as_text {
        value = with_text_keys(&value);
    }
    Ok(verbatim(context, indented_json(&value, &indent, options)?.into()))
}

fn to_json(context: &dyn Context, value: Raw, options: Named) -> Result<Value> {
    dump_json(context, &value, Value::None, json::Options::default(), &options.settled()?)
}

fn to_nice_json(context: &dyn Context, value: Raw, indent: Value, sort_keys: bool, options: Named) -> Result<Value> {
    let nice = json::Options { sort_keys, separators: Some((",".into(), ": ".into())), ..json::Options::default() };
    dump_json(context, &value, indent, nice, &options.settled()?)
}

fn to_html_json(value: Value, indent: Option<Value>) -> Result<Str> {
    let options = json::Options { sort_keys: true, ..json::Options::default() };
    let text =
        indented_json(&value, &indent.unwrap_or_default(), options)?.replace('<', "\\u003c").replace('>', "\\u003e");
    Ok(Str::from(text.replace('&', "\\u0026").replace('\'', "\\u0027")).with_form(Form::Markup))
}

/// What was parsed is never a template by itself; the render that read unsafe text marks its own result.
fn trust_of(text: &Str) -> Trust {
    if text.trust() == Trust::Unsafe { Trust::Unsafe } else { Trust::Plain }
}

fn from_json(context: &dyn Context, value: Value, profile: Option<Value>) -> Result<Value> {
    match profile {
        Some(profile) if Rules::of(context).json_has_profiles => check_profile(&profile)?,
        Some(_) => bail!("from_json got an unexpected keyword argument 'profile'"),
        None => {}
    }
    match &value {
        Value::Str(text) => Ok(json::parse(text, trust_of(text))?),
        Value::Bytes(bytes) => Ok(json::parse(&callsheet_bytes::decode(bytes), Trust::Plain)?),
        _ => bail!("the JSON object must be str, bytes or bytearray, not {}", value.type_name()),
    }
}

fn dump_yaml(context: &dyn Context, value: &Value, mut options: DumpOptions, given: &Dict) -> Result<Value> {
    let always_keeps_vaults = Rules::of(context).yaml_keeps_vaults;
    options.open_vaults = !always_keeps_vaults;
    let mut value = access::settle_keeping_vaults(value)?;
    for (name, setting) in given.iter() {
        let number = |usual: i32| setting.as_float().map_or(usual, |number| number as i32);
        match name.as_str().unwrap_or_default() {
            "indent" => options.indent = number(2),
            "width" => options.width = number(80),
            "sort_keys" => options.sort_keys = setting.is_truthy(),
            "allow_unicode" => options.allow_unicode = setting.is_truthy(),
            "explicit_start" => options.explicit_start = setting.is_truthy(),
            "explicit_end" => options.explicit_end = setting.is_truthy(),
            "canonical" => options.canonical = setting.is_truthy(),
            "default_flow_style" => options.flow_style = (!setting.is_none()).then(|| setting.is_truthy()),
            "default_style" => options.scalar_style = style(setting),
            "vault_behavior" if !always_keeps_vaults => match setting.as_str() {
                Some(behavior @ ("keep_encrypted" | "redact" | "fail")) => {
                    (value, options.open_vaults) = (without_plaintext(&value, behavior)?, false);
                }
                other if other == Some("decrypt") || !setting.is_truthy() => {}
                _ => bail!("vault_behavior must be one of decrypt, keep_encrypted, redact, fail"),
            },
            "encoding" | "line_break" if setting.is_none() || matches!(setting.as_str(), Some("utf-8" | "\n")) => {}
            _ => bail!("to_yaml got an unexpected keyword argument '{name}'"),
        }
    }
    Ok(verbatim(context, callsheet_yaml::dump(&value, &options)?.into()))
}

fn without_plaintext(value: &Value, behavior: &str) -> Result<Value> {
    let is_opened = value.as_text().is_some_and(|text| text.form() == Form::Decrypted);
    match (value, behavior) {
        (Value::Vaulted(_), "keep_encrypted") => Ok(value.clone()),
        _ if !is_opened && !matches!(value, Value::Vaulted(_)) => value.try_map(|member| {
            member.holds().any(Holds::VAULTED | Holds::SECRET).then(|| without_plaintext(member, behavior)).transpose()
        }),
        (_, "redact") => Ok("<redacted>".into()),
        (_, "fail") => bail!("Attempted to dump a vaulted value"),
        _ => bail!("a vaulted value was decrypted on its way here, as by set_fact; give to_yaml the original variable"),
    }
}

fn style(setting: &Value) -> Option<Style> {
    match setting.as_str()? {
        "'" => Some(Style::SingleQuoted),
        "\"" => Some(Style::DoubleQuoted),
        "|" => Some(Style::Literal),
        ">" => Some(Style::Folded),
        _ => None,
    }
}

fn to_yaml(context: &dyn Context, value: Raw, options: Named) -> Result<Value> {
    dump_yaml(context, &value, DumpOptions::default(), &options.settled()?)
}

fn to_nice_yaml(context: &dyn Context, value: Raw, indent: i64, options: Named) -> Result<Value> {
    let nice =
        DumpOptions { indent: indent.clamp(0, MAX_INDENT) as i32, flow_style: Some(false), ..DumpOptions::default() };
    dump_yaml(context, &value, nice, &options.settled()?)
}

fn from_yaml(value: Value) -> Result<Value> {
    let Value::Str(text) = &value else { return Ok(value) };
    Ok(callsheet_yaml::load_yaml(text, None, trust_of(text))?)
}

fn from_yaml_all(context: &dyn Context, value: Value) -> Result<Value> {
    if value.is_none() && Rules::of(context).none_has_no_documents {
        return Ok(Vec::new().into());
    }
    let Value::Str(text) = &value else { return Ok(value) };
    Ok(callsheet_yaml::load_all(text, None, trust_of(text))?.into())
}
