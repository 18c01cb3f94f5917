//! TOML inventories, read into the tree that a YAML one would be.

use std::path::Path;

use callsheet_source::{Diagnostic, Result, SourceId, Span};
use callsheet_value::{Dict, Str, Trust, Value};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::Options;

pub fn load(path: &Path, options: &Options) -> Result<Value> {
    let (text, secret) = options.loader.text(path)?;
    let reader = Reader {
        source: SourceId::register(path, (!secret).then(|| text.as_str().into())),
        line_starts: [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect(),
        secrets: secret.then_some(options),
    };
    let table = DeTable::parse(&text).map_err(|error| {
        Diagnostic::new(format!("invalid TOML: {}", error.message())).at(error.span().map(|at| reader.span(at.start)))
    })?;
    let groups = reader.table(table.get_ref())?;
    Ok(Value::Dict(groups.iter().map(|(name, group)| (name, with_children_as_keys(group))).collect()))
}

fn with_children_as_keys(group: &Value) -> Value {
    let Some(mut parts) = group.as_dict().cloned() else { return group.clone() };
    if let Some(children) = parts.get("children").and_then(Value::as_list) {
        let children: Dict = children.iter().map(|child| (child, Value::None)).collect();
        parts.insert("children", children);
    }
    parts.into()
}

struct Reader<'a> {
    source: SourceId,
    line_starts: Vec<usize>,
    /// Set when the file is a vault.
    secrets: Option<&'a Options>,
}

impl Reader<'_> {
    fn span(&self, offset: usize) -> Span {
        let line = self.line_starts.partition_point(|start| *start <= offset);
        self.source.at(line as u32, (offset - self.line_starts[line - 1]) as u32 + 1)
    }

    fn table(&self, table: &DeTable) -> Result<Dict> {
        let key = |key: &Spanned<_>, text: &str| Str::new(text, Trust::Trusted, Some(self.span(key.span().start)));
        table.iter().map(|(name, value)| Ok((key(name, name.get_ref()), self.value(value)?))).collect()
    }

    fn value(&self, value: &Spanned<DeValue>) -> Result<Value> {
        let at = self.span(value.span().start);
        let invalid = || Diagnostic::new("this number is out of range").at(at);
        Ok(match value.get_ref() {
            DeValue::String(text) => {
                let text = Str::new(&**text, Trust::Trusted, Some(at));
                self.secrets.inspect(|options| options.loader.keyring().remember(&text));
                if self.secrets.is_some() { text.as_secret() } else { text }.into()
            }
            DeValue::Integer(number) => {
                i64::from_str_radix(number.as_str(), number.radix()).map_err(|_| invalid())?.into()
            }
            DeValue::Float(number) => number.as_str().parse::<f64>().map_err(|_| invalid())?.into(),
            DeValue::Boolean(flag) => (*flag).into(),
            DeValue::Datetime(moment) if moment.date.is_none() => moment.to_string().into(),
            DeValue::Datetime(moment) => callsheet_yaml::load_yaml(&moment.to_string(), None, Trust::Plain)?,
            DeValue::Array(items) => items.iter().map(|item| self.value(item)).collect::<Result<Vec<_>>>()?.into(),
            DeValue::Table(table) => self.table(table)?.into(),
        })
    }
}
