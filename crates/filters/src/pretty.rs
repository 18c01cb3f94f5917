//! `pprint`

use callsheet_jinja::call::Builtin;
use callsheet_jinja::methods::text::lines;
use callsheet_jinja::{Context, builtins};
use callsheet_value::Value;

use crate::rules::Rules;

pub(crate) const FILTERS: &[Builtin] = builtins!["pprint" => pprint(context, value),];

const WIDTH: usize = 80;

fn pprint(context: &dyn Context, value: Value) -> String {
    if Rules::of(context).pprint_wraps { laid_out(&sorted(&value), 0, 0, true) } else { value.repr() }
}

fn sorted(value: &Value) -> Value {
    let Ok(value) = value.try_map(|member| Ok::<_, std::convert::Infallible>(Some(sorted(member))));
    let Value::Dict(dict) = &value else { return value };
    let mut pairs: Vec<_> = dict.iter().collect();
    if Value::sort_by_key(&mut pairs, |pair| pair.0).is_err() {
        pairs = dict.iter().collect();
        pairs.sort_by_key(|(key, _)| (key.type_name(), key.to_text()));
    }
    Value::Dict(pairs.into_iter().collect())
}

fn fits(text: &str, taken: usize) -> bool {
    text.chars().count() + taken <= WIDTH
}

/// `after` is how many characters will follow on its last line.
fn laid_out(value: &Value, column: usize, after: usize, is_top: bool) -> String {
    let flat = value.repr();
    let (members, close): (Vec<(String, &Value)>, _) = match value {
        _ if fits(&flat, column + after) => return flat,
        Value::Dict(dict) => (dict.iter().map(|(key, value)| (format!("{}: ", key.repr()), value)).collect(), "}"),
        Value::List(items) => (items.iter().map(|item| (String::new(), item)).collect(), "]"),
        Value::Tuple(items) => {
            (items.iter().map(|item| (String::new(), item)).collect(), if items.len() == 1 { ",)" } else { ")" })
        }
        Value::Str(text) => {
            return broken_text(text, column + usize::from(is_top), after + usize::from(is_top), is_top);
        }
        _ => return flat,
    };
    let rows = members.iter().enumerate().map(|(index, (label, member))| {
        let after = if index + 1 == members.len() { after + close.len() } else { 1 };
        format!("{label}{}", laid_out(member, column + 1 + label.chars().count(), after, false))
    });
    format!("{}{}{close}", &flat[..1], rows.collect::<Vec<_>>().join(&format!(",\n{}", " ".repeat(column + 1))))
}

/// Text as several literals, one under the other, broken after blanks.
fn broken_text(text: &str, column: usize, after: usize, in_brackets: bool) -> String {
    let (mut rows, mut done) = (Vec::new(), 0);
    for line in lines(text, true) {
        let mut start = 0;
        let starts_word =
            |at: &usize| line[..*at].ends_with(char::is_whitespace) && !line[*at..].starts_with(char::is_whitespace);
        let ends: Vec<_> = line.char_indices().map(|(at, _)| at).filter(starts_word).chain([line.len()]).collect();
        for pair in ends.windows(2) {
            if !fits(
                &Value::from(&line[start..pair[1]]).repr(),
                column + if done + pair[1] == text.len() { after } else { 0 },
            ) {
                rows.push(Value::from(&line[start..pair[0]]).repr());
                start = pair[0];
            }
        }
        rows.push(Value::from(&line[start..]).repr());
        done += line.len();
    }
    let joined = rows.join(&format!("\n{}", " ".repeat(column)));
    match rows.len() {
        0 | 1 => Value::from(text).repr(),
        _ if in_brackets => format!("({joined})"),
        _ => joined,
    }
}
