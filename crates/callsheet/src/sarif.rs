//! `check`'s findings in SARIF 2.1.0.

use callsheet_analysis::check::{Finding, Level};
use callsheet_search::absolute;
use callsheet_source::Span;
use callsheet_value::{Dict, Value, dict};

pub fn log(findings: &[Finding]) -> Value {
    let rules = Value::list(Level::ALL.map(|level| dict! { "id" => level.name() }));
    let driver = dict! { "name" => "callsheet", "version" => env!("CARGO_PKG_VERSION"), "rules" => rules };
    let results = Value::list(findings.iter().flat_map(results));
    let run = dict! { "tool" => dict! { "driver" => driver }, "results" => results };
    dict! { "version" => "2.1.0", "runs" => Value::list([run]) }.into()
}

/// One for each place, since viewers show only a result's first.
fn results(Finding { level, diagnostic, places }: &Finding) -> Vec<Dict> {
    let hint = diagnostic.hint.as_ref().map(|hint| format!("; {hint}")).unwrap_or_default();
    let result = dict! {
        "ruleId" => level.name(),
        "level" => if matches!(level, Level::Error | Level::Warning) { level.name() } else { "note" },
        "message" => dict! { "text" => format!("{}{hint}", diagnostic.message) },
    };
    let at = |span: &Span| result.merged(&dict! { "locations" => Value::list([location(*span)]) }, false);
    if places.is_empty() { vec![result.clone()] } else { places.iter().map(at).collect() }
}

fn location(span: Span) -> Dict {
    const ESCAPED: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
    let path = absolute(span.path());
    let (scheme, path) = path.strip_prefix(absolute(".")).map_or(("file://", &*path), |within| ("", within));
    let uri = format!("{scheme}{}", percent_encoding::percent_encode(path.as_os_str().as_encoded_bytes(), ESCAPED));
    let region = dict! { "startLine" => span.line.max(1), "startColumn" => span.column.max(1) };
    dict! { "physicalLocation" => dict! { "artifactLocation" => dict! { "uri" => uri }, "region" => region } }
}
