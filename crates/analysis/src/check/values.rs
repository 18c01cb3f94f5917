//! Options whose values are wrong, or do not mean what they seem to.

use callsheet_engine::choices_of;
use callsheet_playbook::Task;
use callsheet_source::Diagnostic;
use callsheet_value::Value;

use super::conditions::outline;
use super::survey::is_literal;
use super::{Findings, Level};

const SHELL_OPERATORS: [&str; 8] = ["|", "||", "&&", ">", ">>", "<", "2>&1", "2>/dev/null"];

pub(super) fn check(task: &Task, findings: &mut Findings) {
    let Some(module) = task.native() else { return };
    for (key, value) in task.args.iter() {
        let found = match (module, key.as_str().unwrap_or_default()) {
            ("command", "cmd" | "_raw_params") => shell_operator(value).map(|found| (Level::Warning, found)),
            ("set_fact" | "add_host", _) => None,
            (_, "mode" | "directory_mode") if value.as_int().is_some() => {
                decimal_mode(key, value).map(|found| (Level::Warning, found))
            }
            (_, option) => wrong_choice(module, option, value).map(|found| (Level::Error, found)),
        };
        findings.extend(found.map(|(level, found)| (level, found.at(value.span()).at(key.span()).at(task.span))));
    }
}

fn wrong_choice(module: &str, option: &str, value: &Value) -> Option<Diagnostic> {
    // `package` takes whatever its package manager does.
    let choices = if module == "package" { &[] } else { choices_of(module, option) };
    let text = value.as_str().filter(|text| is_literal(value) && !choices.is_empty() && !choices.contains(text))?;
    // Some options take a boolean's words too, and some a list with commas.
    if value.as_bool_like().is_some() || text.split(',').all(|part| choices.contains(&part.trim())) {
        return None;
    }
    let found = Diagnostic::new(format!("`{text}` is no choice for `{option}` of `{module}`")).highlighting(text);
    Some(found.hint(format!("use one of {}", choices.join(", "))).suggest(text, choices.iter().copied()))
}

/// A number that would be an ordinary mode in octal, written without the 0 that makes it so.
fn decimal_mode(key: &Value, value: &Value) -> Option<Diagnostic> {
    let (number, digits) = (value.as_int()?, value.to_text());
    let meant = u32::from_str_radix(&digits, 8).ok().filter(|_| (3..=4).contains(&digits.len()))?;
    let [owner, group, others] = [6, 3, 0].map(|shift| meant >> shift & 7);
    let is_ordinary = owner >= 4 && group & !owner == 0 && others & !owner == 0;
    let is_so_written = key.span()?.line_text()?.split(|c: char| !c.is_alphanumeric()).any(|word| word == digits);
    (is_ordinary && is_so_written).then(|| {
        Diagnostic::new(format!("`{key}: {digits}` is a decimal number, and gives the mode {number:04o}"))
            .highlighting(digits.as_str())
            .hint(format!("write \"{meant:04o}\", in quotes"))
    })
}

fn shell_operator(command: &Value) -> Option<Diagnostic> {
    let outside_quotes = outline(command.as_str()?);
    let operator = outside_quotes.split_whitespace().find(|word| SHELL_OPERATORS.contains(word))?;
    let found = Diagnostic::new(format!("`command` runs no shell, so `{operator}` is passed to the program as a word"));
    Some(found.highlighting(operator).hint("use `shell`"))
}
