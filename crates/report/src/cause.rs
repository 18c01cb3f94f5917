//! Why a task failed, without the times and temporary names that would keep equal causes apart.

use callsheet_events::Outcome;
use callsheet_value::Value;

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
