//! Lookups of one value in an INI, properties or CSV file.

use callsheet_ini::{DEFAULTS, Entry, Syntax};
use callsheet_regex::Regex;
use callsheet_templar::Error;
use callsheet_value::{Dialect, Value};
use indexmap::IndexSet;

use super::Query;

pub(super) fn csvfile(query: Query<'_>) -> Result<Vec<Value>, Error> {
    let mut found = Vec::new();
    for term in query.texts().chain(query.terms.is_empty().then(String::new)) {
        let (key, options) = query.split(&term, "col default delimiter encoding file keycol")?;
        if key.is_empty() {
            return Err(Error::lookup("Search key is required but was not found"));
        }
        let delimiter = match options.text("delimiter").unwrap_or_else(|| "TAB".into()).as_bytes() {
            b"TAB" => b'\t',
            [one] => *one,
            _ => return Err(Error::lookup("csvfile: \"delimiter\" must be a 1-character string")),
        };
        let column = |name, default| Ok::<_, Error>(options.number(name)?.map_or(default, |column| column as isize));
        let (key_column, wanted) = (column("keycol", 0)?, column("col", 1));
        // In classic, a bad `col` matters only if a row is found.
        if let (Err(error), Dialect::Modern) = (&wanted, query.engine.dialect) {
            return Err(error.clone());
        }
        let file = options.text("file").unwrap_or_else(|| "ansible.csv".into());
        query
            .find("files", &file)
            .map_err(|_| Error::lookup(format!("csvfile: No such file or directory: '{file}'")))?;
        let text = query.read_table(&file, options.text("encoding"))?;
        let mut reader = csv::ReaderBuilder::new()
            .delimiter(delimiter)
            .has_headers(false)
            .flexible(true)
            .from_reader(text.as_bytes());
        let cell = |row: &csv::StringRecord, column: isize| {
            row.get(if column < 0 { row.len().checked_add_signed(column)? } else { column as usize }).map(str::to_owned)
        };
        match reader.records().flatten().find(|row| cell(row, key_column).as_ref() == Some(&key)) {
            Some(row) => {
                found.push(cell(&row, wanted?).ok_or_else(|| Error::lookup("csvfile: list index out of range"))?.into())
            }
            None => found.extend(options.get("default").into_iter().flat_map(Value::one_or_many).cloned()),
        }
    }
    Ok(found)
}

const INI_OPTIONS: &str =
    "type file section re encoding default case_sensitive allow_no_value allow_none interpolation";

pub(super) fn ini(query: Query<'_>) -> Result<Vec<Value>, Error> {
    let mut found = Vec::new();
    for term in query.texts() {
        let (key, options) = query.split(&term, INI_OPTIONS)?;
        if key.is_empty() {
            return Err(Error::lookup(format!(
                "No key to lookup was provided as first term with in string inline options: {term}"
            )));
        }
        let is_properties = options.text("type").as_deref() == Some("properties");
        let section = if is_properties {
            "java_properties".into()
        } else {
            options.text("section").unwrap_or_else(|| "global".into())
        };
        let text = query
            .read_table(&options.text("file").unwrap_or_else(|| "ansible.ini".into()), options.text("encoding"))?;
        let syntax = Syntax {
            keeps_case: options.flag("case_sensitive", false)?,
            bare_keys: options.flag("allow_no_value", false)? || options.flag("allow_none", false)?,
            first_section: is_properties.then_some(&section),
            ..Syntax::default()
        };
        let document = callsheet_ini::parse(&text, &syntax).map_err(|error| Error::lookup(format!("ini: {error}")))?;
        if document.sections.iter().all(|known| known.name != section) {
            return Err(Error::lookup(format!("No section '{section}' in the ini file")));
        }
        let expand = |entry: &Entry| match (&entry.value, options.flag("interpolation", true)?) {
            (Some(value), true) => document
                .interpolate(&section, value)
                .map(Value::from)
                .ok_or_else(|| Error::lookup(format!("'%' must be followed by '%' or a known '(name)s' in: {value}"))),
            (value, _) => Ok(value.clone().into()),
        };
        if options.flag("re", false)? {
            let pattern = Regex::new(&key).map_err(|error| Error::lookup(error.to_string()))?;
            let keys: IndexSet<_> =
                document.entries(DEFAULTS).chain(document.entries(&section)).map(|it| &it.key).collect();
            let matching = keys.into_iter().filter(|key| pattern.is_match(key).unwrap_or(false));
            for entry in matching.filter_map(|key| document.get(&section, key)) {
                found.push(expand(entry)?);
            }
            continue;
        }
        match document.get(&section, &if syntax.keeps_case { key } else { key.to_lowercase() }) {
            Some(entry) => found.extend(Some(expand(entry)?).filter(|value| !value.is_none())),
            None => found.push(options.get("default").cloned().unwrap_or_else(|| "".into())),
        }
    }
    Ok(found)
}
