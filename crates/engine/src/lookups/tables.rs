//! Lookups of one value in an INI, properties or CSV file.

use callsheet_regex::Regex;
use callsheet_templar::Error;
use callsheet_value::Value;

use super::Query;
use crate::actions::Args;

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
        let (key_column, wanted) = (column("keycol", 0)?, column("col", 1)?);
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
                found.push(cell(&row, wanted).ok_or_else(|| Error::lookup("csvfile: list index out of range"))?.into())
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
        let entries = entries(&text, &section, is_properties, &options)?;
        let expand = |value: &Option<String>| match (value, options.flag("interpolation", true)?) {
            (Some(value), true) => interpolated(value, &entries, 10).map(Value::from),
            (value, _) => Ok(value.clone().into()),
        };
        if options.flag("re", false)? {
            let pattern = Regex::new(&key).map_err(|error| Error::lookup(error.to_string()))?;
            for (_, value) in entries.iter().filter(|(name, _)| pattern.is_match(name).unwrap_or(false)) {
                found.push(expand(value)?);
            }
            continue;
        }
        let key = if options.flag("case_sensitive", false)? { key } else { key.to_lowercase() };
        match entries.iter().find(|(name, _)| *name == key) {
            Some((_, value)) => found.extend(Some(expand(value)?).filter(|value| !value.is_none())),
            None => found.push(options.get("default").cloned().unwrap_or_else(|| "".into())),
        }
    }
    Ok(found)
}

type Entries = Vec<(String, Option<String>)>;

/// A section's entries, then those of `DEFAULT` that it lacks.
fn entries(text: &str, wanted: &str, headless: bool, options: &Args) -> Result<Entries, Error> {
    let (keeps_case, bare_keys) = (
        options.flag("case_sensitive", false)?,
        options.flag("allow_no_value", false)? || options.flag("allow_none", false)?,
    );
    let mut sections: Vec<(&str, Entries)> = Vec::from_iter(headless.then(|| (wanted, Vec::new())));
    let mut key_indent = usize::MAX;
    for (number, line) in text.lines().enumerate() {
        let (content, indent) = (line.trim(), line.len() - line.trim_start().len());
        let invalid = |problem: &str| Error::lookup(format!("{problem} in line {} of the ini file", number + 1));
        if content.is_empty() || content.starts_with(['#', ';']) {
            continue;
        }
        if indent > key_indent
            && let Some((_, Some(value))) = sections.last_mut().and_then(|(_, entries)| entries.last_mut())
        {
            *value = format!("{value}\n{content}");
        } else if let Some((name, _)) = content.strip_prefix('[').and_then(|rest| rest.rsplit_once(']')) {
            sections.push((name, Vec::new()));
            key_indent = usize::MAX;
        } else {
            let (_, entries) = sections.last_mut().ok_or_else(|| invalid("no section header"))?;
            let (key, value) = content
                .split_once(['=', ':'])
                .map_or((content, None), |(key, value)| (key.trim(), Some(value.trim().to_owned())));
            let key = if keeps_case { key.to_owned() } else { key.to_lowercase() };
            if value.is_none() && !bare_keys {
                return Err(invalid("a key without a value"));
            }
            if entries.iter().any(|(known, _)| *known == key) {
                return Err(Error::lookup(format!("Duplicate option in line {} of the ini file: '{key}'", number + 1)));
            }
            entries.push((key, value));
            key_indent = indent;
        }
    }
    let mut take = |name: &str| Some(sections.swap_remove(sections.iter().position(|(known, _)| *known == name)?).1);
    let mut own = take(wanted).ok_or_else(|| Error::lookup(format!("No section '{wanted}' in the ini file")))?;
    let inherited: Entries =
        take("DEFAULT").into_iter().flatten().filter(|(name, _)| own.iter().all(|(known, _)| known != name)).collect();
    own.extend(inherited);
    Ok(own)
}

/// Fills in `%(name)s` and `%%`.
fn interpolated(value: &str, entries: &Entries, depth: usize) -> Result<String, Error> {
    let Some((before, after)) = value.split_once('%') else { return Ok(value.to_owned()) };
    let invalid = || Error::lookup(format!("'%' must be followed by '%' or a known '(name)s' in: {value}"));
    let (filled, rest) = match after.strip_prefix('%') {
        Some(rest) => ("%".to_owned(), rest),
        None => {
            let (name, rest) = after
                .strip_prefix('(')
                .and_then(|rest| rest.split_once(")s"))
                .filter(|_| depth > 0)
                .ok_or_else(invalid)?;
            let named = entries
                .iter()
                .find(|(known, _)| known.eq_ignore_ascii_case(name))
                .and_then(|(_, value)| value.as_ref());
            (interpolated(named.ok_or_else(invalid)?, entries, depth - 1)?, rest)
        }
    };
    Ok([before, &filled, &interpolated(rest, entries, depth)?].concat())
}
