//! Why a task failed, without the times and temporary names that would keep equal causes apart.

use callsheet_events::Outcome;
use callsheet_value::{Dict, Str, Value};

use crate::Tone;

pub(crate) fn lines(outcome: &Outcome) -> Vec<(Tone, String)> {
    if !outcome.status.is_bad() {
        return Vec::new();
    }
    let lead = outcome.label.as_ref().map(|label| format!("item {label}: ")).unwrap_or_default();
    let text = |key| outcome.result.get(key).filter(|value| value.is_truthy()).map(Value::to_text);
    let code = text("rc").map(|code| format!(" (rc {code})")).unwrap_or_default();
    let cause = text("msg").or(text("reason")).or(text("censored")).unwrap_or_else(|| "failed_when holds".into());
    let output = text("stderr").or(text("module_stderr")).or(text("stdout"));
    let first = (outcome.status.into(), format!("{lead}{cause}{code}\n"));
    [first].into_iter().chain(output.map(|output| (Tone::Plain, output + "\n"))).collect()
}

/// Empty unless it failed.
pub fn cause(outcome: &Outcome) -> String {
    lines(outcome).into_iter().map(|(_, line)| line).collect()
}

/// Stands for a host's own name or address in a cause that hosts share.
const ANY_HOST: &str = "<host>";

/// Puts a mark in the place of the host's name, and of the address that ssh could not reach.
pub(crate) fn for_any_host(text: &str, outcome: &Outcome) -> String {
    let address = text.split_once("connect to host ").and_then(|(_, rest)| rest.split(' ').next());
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    // A name such as `a` or `db` may be meant as a word.
    let name = Some(outcome.host.as_str()).filter(|name| name.contains(|c: char| c.is_ascii_digit()));
    let Some(name) = address.or(name).filter(|name| !name.is_empty()) else { return text.to_owned() };
    let (mut marked, mut done) = (String::new(), 0);
    for (at, _) in text.match_indices(name) {
        if !text[..at].ends_with(is_word) && !text[at + name.len()..].starts_with(is_word) {
            marked.extend([&text[done..at], ANY_HOST]);
            done = at + name.len();
        }
    }
    marked + &text[done..]
}

/// A cause that only one host has gets its name back.
pub(crate) fn for_hosts(text: &str, hosts: &[Str]) -> String {
    if let [only] = hosts { text.replace(ANY_HOST, only) } else { text.to_owned() }
}

/// One line: the last that a command printed, or else the message.
pub(crate) fn headline(outcome: &Outcome) -> String {
    let items = outcome.result.get("results").and_then(Value::as_list).unwrap_or_default();
    let has_failed =
        |item: &&Dict| ["failed", "unreachable"].iter().any(|key| item.get(key).is_some_and(Value::is_truthy));
    let result = items.iter().filter_map(Value::as_dict).find(has_failed).unwrap_or(&outcome.result).clone();
    let line = match &lines(&Outcome { result, ..outcome.clone() })[..] {
        [_, (_, output)] => output.trim().lines().next_back().unwrap_or_default().to_owned(),
        other => other.first().and_then(|(_, message)| message.lines().next()).unwrap_or_default().to_owned(),
    };
    for_any_host(&line, outcome)
}
