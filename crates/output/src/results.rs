//! A result as Ansible's callbacks print it.

use callsheet_events::{Outcome, Status};
use callsheet_value::{Dict, Value, json};
use callsheet_yaml::DumpOptions;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    #[default]
    Json,
    Yaml,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Style {
    pub format: Format,
    /// `pretty_results`; unset, each result decides.
    pub pretty: Option<bool>,
    pub indentation: usize,
    /// Where lines of YAML are broken, if not as usual; negative for nowhere.
    pub yaml_width: Option<i32>,
    pub verbosity: u8,
    pub diff_context: usize,
}

impl Style {
    /// The keys that are shown.
    pub(crate) fn abridged(self, outcome: &Outcome) -> Dict {
        let mut result = outcome.result.clone();
        let is_debug = outcome.task.is_builtin("debug");
        let is_message = is_debug && result.contains("msg");
        result.retain(|key, _| match key.as_str().unwrap_or_default() {
            key if is_message => key == "msg",
            "failed" | "skipped" | "exception" | "warnings" | "deprecations" => false,
            "changed" | "skip_reason" if is_debug => false,
            // A loop's items have had their own lines.
            "results" => outcome.status != Status::Skipped,
            "invocation" | "diff" => self.verbosity > 2,
            key => !key.starts_with("_ansible_"),
        });
        if let Some(Value::Dict(facts)) = result.get_mut("ansible_facts") {
            facts.remove("_ansible_facts_gathered");
        }
        result
    }

    pub(crate) fn dump(self, result: Dict, spacious: bool) -> String {
        if self.format == Format::Yaml {
            return self.yaml(result);
        }
        let indent = self.pretty.unwrap_or(spacious || self.verbosity > 2).then_some(self.indentation);
        json::dump(
            &result.into(),
            &json::Options { indent, sort_keys: true, ensure_ascii: false, ..Default::default() },
        )
    }

    fn yaml(self, mut result: Dict) -> String {
        let pretty = self.pretty != Some(false);
        for (whole, lines) in [("stdout", "stdout_lines"), ("stderr", "stderr_lines")] {
            if pretty && result.contains(whole) && result.contains(lines) {
                result.insert(lines, "<omitted>");
            }
        }
        let options = DumpOptions {
            flow_style: Some(false),
            indent: self.indentation as i32,
            width: self.yaml_width.unwrap_or(DumpOptions::default().width),
            literal_blocks: pretty,
            open_vaults: true,
            ..Default::default()
        };
        let text = callsheet_yaml::dump(&result.into(), &options).unwrap_or_else(|error| error.to_string());
        let pad = " ".repeat(self.indentation);
        text.lines().flat_map(|line| ["\n", if line.is_empty() { "" } else { &pad }, line]).collect()
    }

    pub(crate) fn shown(self, outcome: &Outcome) -> String {
        self.dump(self.abridged(outcome), outcome.shown)
    }
}
