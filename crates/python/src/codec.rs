//! Values on their way to and from Python. `wire.py` describes the form.

use std::cell::RefCell;
use std::sync::Arc;

use base64::prelude::*;
use callsheet_templar::{Error, Scope};
use callsheet_value::{Dict, Shape, Str, Trust, Value, dict, json};

/// Holds the views that one conversation has handed out.
#[derive(Default)]
pub(crate) struct Codec {
    views: RefCell<Vec<Value>>,
}

fn tagged(tag: &str, value: impl Into<Value>) -> Value {
    dict! { format!("\0{tag}") => value.into() }.into()
}

impl Codec {
    pub fn encode(&self, value: &Value) -> Result<String, Error> {
        Ok(json::dump(&self.plain(value)?, &json::Options::default()))
    }

    fn plain(&self, value: &Value) -> Result<Value, Error> {
        let each = |items: &[Value]| items.iter().map(|item| self.plain(item)).collect::<Result<Vec<_>, _>>();
        Ok(match value {
            Value::Str(text) if text.trust() == Trust::Trusted => tagged("trusted", text),
            Value::Str(text) if text.trust() == Trust::Unsafe || text.has_braces() => tagged("unsafe", text),
            Value::Bytes(bytes) => tagged("bytes", BASE64_STANDARD.encode(&**bytes)),
            Value::List(items) => each(items)?.into(),
            Value::Tuple(items) => tagged("tuple", each(items)?),
            Value::Dict(dict) if dict.keys().all(|key| key.as_str().is_some_and(|key| !key.starts_with('\0'))) => {
                dict.try_map(|member| self.plain(member).map(Some))?.into()
            }
            Value::Dict(dict) => {
                let pairs = dict.iter().map(|(key, member)| Ok(Value::from(each(&[key.clone(), member.clone()])?)));
                tagged("pairs", pairs.collect::<Result<Vec<_>, Error>>()?)
            }
            // A value that cannot be opened fails only a plugin that uses it.
            Value::Vaulted(vaulted) => (vaulted.open)()
                .map_or_else(|error| tagged("undefined", error.message.as_str()), |text| tagged("unsafe", text)),
            Value::Undefined(undefined) => tagged("undefined", undefined.message.as_str()),
            Value::Omit => tagged("omit", true),
            Value::Object(object) => match (value.as_moment(), object.shape()) {
                (Some(callsheet_value::Moment::Delta(_)), _) | (None, Shape::Opaque) => value.to_text().into(),
                (Some(moment), _) => tagged("moment", moment.isoformat('T')),
                (None, Shape::Mapping) if object.is_view() => {
                    self.views.borrow_mut().push(value.clone());
                    tagged("view", self.views.borrow().len() - 1)
                }
                (None, _) => self.plain(&object.snapshot()?)?,
            },
            scalar => scalar.clone(),
        })
    }

    /// Nothing that Python sends is a template.
    pub fn decode(&self, line: &str) -> Result<Value, Error> {
        self.rich(&json::parse(line, Trust::Plain)?)
    }

    fn rich(&self, value: &Value) -> Result<Value, Error> {
        let single = value.as_dict().filter(|dict| dict.len() == 1).and_then(|dict| dict.iter().next());
        let Some((tag, inner)) = single.and_then(|(key, inner)| Some((key.as_str()?.strip_prefix('\0')?, inner)))
        else {
            return value.try_map(|member| self.rich(member).map(Some));
        };
        let inner = self.rich(inner)?;
        let members = inner.as_list().unwrap_or_default();
        Ok(match tag {
            "unsafe" => inner.with_trust(Trust::Unsafe),
            "bytes" => Value::Bytes(Arc::new(BASE64_STANDARD.decode(inner.to_text()).unwrap_or_default())),
            "tuple" => Value::tuple(members),
            "pairs" => members
                .iter()
                .filter_map(|pair| Some((pair.as_list()?.first()?, pair.as_list()?.last()?)))
                .collect::<Dict>()
                .into(),
            "moment" => callsheet_yaml::load_yaml(&inner.to_text(), None, Trust::Plain)?,
            _ => self.view(&inner)?,
        })
    }

    fn view(&self, handle: &Value) -> Result<Value, Error> {
        let found = handle.as_int().and_then(|index| self.views.borrow().get(index as usize).cloned());
        found.ok_or_else(|| Error::new("a plugin kept a view of variables beyond its call"))
    }

    /// `None` if the question is not about a view.
    pub fn answer(&self, question: &str, arguments: &Dict) -> Option<Result<Value, Error>> {
        let key = arguments.get("key").unwrap_or(&Value::None);
        Some(self.view(arguments.get("view")?).and_then(|view| match (view, question) {
            (Value::Object(view), "keys") => Ok(view.keys()?.into()),
            (Value::Object(view), "has") => Ok(view.has_key(key)?.into()),
            (Value::Object(view), _) => {
                Ok(Value::list(view.item(key)?.filter(|item| !matches!(item, Value::Undefined(_)))))
            }
            _ => Ok(Value::None),
        }))
    }
}

/// A scope's variables as they are stored, for Python to render what it reads.
pub(crate) fn stored_variables(scope: &Scope) -> Dict {
    let is_added_there = |name: &Str| matches!(name.as_str(), "hostvars" | "vars" | "omit");
    scope
        .variable_names()
        .iter()
        .filter(|name| !is_added_there(name))
        .filter_map(|name| Some((name, scope.stored(name)?)))
        .collect()
}

/// Answers what Ansible's own `hostvars` asks.
pub(crate) fn about_hosts(scope: &Scope, question: &str, arguments: &Dict) -> Result<Value, Error> {
    match (question, arguments.get("name").and_then(Value::as_text)) {
        ("hosts", _) => Ok(scope.hosts().map(|hosts| hosts.names()).unwrap_or_default().into()),
        ("host", Some(name)) => Ok(scope.of_host(name).as_ref().map(stored_variables).into()),
        _ => crate::worker::no_questions(question, arguments),
    }
}
