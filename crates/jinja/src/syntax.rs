//! How a template's text is to be read.

/// What the text is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Goal {
    Template,
    Expression,
    /// An expression whose string literals are templates themselves.
    ExpressionWithTemplates,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Syntax {
    pub block_start: String,
    pub block_end: String,
    pub variable_start: String,
    pub variable_end: String,
    pub comment_start: String,
    pub comment_end: String,
    pub line_statement_prefix: Option<String>,
    pub line_comment_prefix: Option<String>,
    pub trim_blocks: bool,
    pub lstrip_blocks: bool,
    pub keep_trailing_newline: bool,
    pub newline_sequence: String,
    /// Backslashes in the strings of `{{ }}` stand for themselves.
    pub literal_backslashes: bool,
    /// `jinja2.ext.do`
    pub allow_do: bool,
    /// `jinja2.ext.loopcontrols`
    pub allow_loop_controls: bool,
}

/// Ansible's defaults.
impl Default for Syntax {
    fn default() -> Self {
        Self {
            block_start: "{%".into(),
            block_end: "%}".into(),
            variable_start: "{{".into(),
            variable_end: "}}".into(),
            comment_start: "{#".into(),
            comment_end: "#}".into(),
            line_statement_prefix: None,
            line_comment_prefix: None,
            trim_blocks: true,
            lstrip_blocks: false,
            keep_trailing_newline: false,
            newline_sequence: "\n".into(),
            literal_backslashes: false,
            allow_do: false,
            allow_loop_controls: false,
        }
    }
}
