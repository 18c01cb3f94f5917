//! Runs the tables in `tests/tables`, whose results come from Ansible: see `tests/differential`.

use callsheet_templar::{Kind, native_names};
use callsheet_value::{Trust, Value, json};

use crate::{DIALECTS, scope, trusted};

macro_rules! tables {
    ($($name:ident),*) => {
        $(#[test]
        fn $name() {
            check(include_str!(concat!("../tables/", stringify!($name), ".txt")));
        })*
    };
}

tables!(typing, syntax, filters, addresses);

fn shown(value: &Value) -> String {
    json::dump(value, &json::Options { ensure_ascii: false, sort_keys: true, ..json::Options::default() })
}

/// A row is a template, and under it the result: `=` in both dialects, or `classic` and `modern`.
fn check(table: &str) {
    let scopes = DIALECTS.map(|dialect| scope(dialect, include_str!("../tables/variables.yml")));
    let (mut template, mut wrong, mut checked) = (String::new(), Vec::new(), 0);
    for line in table.lines().filter(|line| !line.is_empty()) {
        let Some((label, expected)) = line.strip_prefix("  ").and_then(|rest| rest.split_once(' ')) else {
            template = line.replace('␤', "\n");
            continue;
        };
        let expected = json::parse(expected, Trust::Plain).map_or(expected.into(), |value| shown(&value));
        for scope in scopes.iter().filter(|scope| ["=", scope.dialect().name()].contains(&label)) {
            let found = match template.strip_prefix("when: ") {
                Some(condition) => scope.condition(&trusted(condition)).map(Value::Bool),
                None => scope.render(&trusted(&template)),
            };
            checked += 1;
            if found.as_ref().map_or("fails".into(), shown) != expected {
                let found = found.map_or_else(|error| error.to_string(), |value| shown(&value));
                wrong.push(format!("{template}\n  {}: expected {expected}\n  found {found}", scope.dialect().name()));
            }
        }
    }
    assert!(wrong.is_empty() && checked > 0, "{}", wrong.join("\n"));
}

/// The list is what `ansible-doc -l ansible.builtin` gives for 2.21, which counts Jinja's own too.
#[test]
fn no_builtin_is_missing() {
    for line in include_str!("../tables/builtin-names.txt").lines() {
        let (kind, name) = line.split_once(' ').unwrap();
        let known = native_names(if kind == "filter" { Kind::Filter } else { Kind::Test });
        assert!(known.contains(&name.into()) && known.contains(&format!("ansible.builtin.{name}")), "{line}");
    }
}
