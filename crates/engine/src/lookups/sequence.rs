//! The `sequence` lookup: numbers as text.

use callsheet_templar::Error;
use callsheet_value::{Str, Trust, Value, dict, literal};

use super::Query;
use crate::actions::Args;

struct Steps {
    start: i128,
    stride: i128,
    count: i128,
}

pub(super) fn sequence(query: Query<'_>) -> Result<Vec<Value>, Error> {
    let terms: Vec<_> = if query.terms.is_empty() { vec![String::new()] } else { query.texts().collect() };
    let expression = Str::new("format % number", Trust::Trusted, None);
    let mut all = Vec::new();
    for term in terms {
        let options = options(&query, &term)?;
        let Steps { start, stride, count } = steps(&options)?;
        if count > query.engine.templar.settings().limits.items as i128 {
            return Err(Error::limit("with_sequence would make too many items"));
        }
        let format = options.text("format").unwrap_or_else(|| "%d".into());
        if format.matches('%').count() != 1 {
            return Err(Error::lookup(format!("bad formatting string: {format}")));
        }
        let format = Value::from(format);
        for index in 0..count {
            let given = dict! { "format" => &format, "number" => (start + index * stride) as i64 };
            all.push(query.scope.with(given).evaluate(&expression)?.to_text().into());
        }
    }
    Ok(all)
}

fn options(query: &Query<'_>, term: &str) -> Result<Args, Error> {
    let pairs = callsheet_playbook::parse_pairs(&long_form(term).into(), false)?;
    let is_known = |key: &Value| matches!(key.as_str(), Some("start" | "end" | "stride" | "count" | "format"));
    let unknown: Vec<_> = pairs.keys().filter(|key| !is_known(key)).cloned().collect();
    if !unknown.is_empty() {
        return Err(Error::lookup(format!("unrecognized arguments to with_sequence: {}", Value::from(unknown).repr())));
    }
    Ok(Args(query.options.0.merged(&pairs, false)))
}

fn steps(options: &Args) -> Result<Steps, Error> {
    let number = |name| {
        let parse = |text: String| {
            literal::integer(&text, 0)
                .or(literal::integer(&text, 10))
                .and_then(|number| number.as_int())
                .map(i128::from)
                .ok_or_else(|| Error::lookup(format!("Invalid type for {name}: '{text}' is not an integer")))
        };
        options.text(name).map(parse).transpose()
    };
    let (start, stride) = (number("start")?.unwrap_or(1), number("stride")?.unwrap_or(1));
    let count = match (number("end")?, number("count")?) {
        (Some(_), Some(_)) => return Err(Error::lookup("can't specify both count and end in with_sequence")),
        (None, None) => return Err(Error::lookup("must specify count or end in with_sequence")),
        (Some(end), _) if stride > 0 && end < start => {
            return Err(Error::lookup("to count backwards make stride negative"));
        }
        (Some(end), _) if stride < 0 && end > start => {
            return Err(Error::lookup("to count forward don't make stride negative"));
        }
        _ if stride == 0 => 0,
        (Some(end), _) => (end - start) / stride + 1,
        // Ansible's own tests expect it to count too far downwards.
        (_, Some(count)) if stride < 0 && count > 0 => (count * -stride + 1) / -stride + 1,
        (_, Some(count)) => count,
    };
    Ok(Steps { start, stride, count })
}

/// `[start-]end[/stride][:format]` as pairs.
fn long_form(term: &str) -> String {
    let (range, format) = term.split_once(':').map_or((term, None), |(range, format)| (range, Some(format)));
    if range.is_empty() || range.contains('=') {
        return term.to_owned();
    }
    let (range, stride) = range.split_once('/').unwrap_or((range, "1"));
    let (start, end) = range.split_once('-').unwrap_or(("1", range));
    format!("start={start} end={end} stride={stride} format=\"{}\"", format.unwrap_or("%d"))
}
