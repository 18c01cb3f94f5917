//! Where the dialects differ within one template.

use callsheet_value::Dialect;

/// How a template's outputs become its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Joining {
    /// Always text.
    Text,
    /// Text, which is read as a literal if it looks like a list, a dictionary or a boolean.
    TextThenLiteral,
    /// A lone output keeps its type, and any text is read as a literal (`jinja2_native`).
    NativeThenLiteral,
    /// A lone output keeps its type, and text stays text.
    Native,
}

#[derive(Clone, Copy, Debug)]
pub struct Rules {
    /// A filter, test or call that fails gives a value, which fails when it is used. Few of them
    /// accept an undefined argument.
    pub failures_wait: bool,
    /// A variable that only a loop's body or a macro names is read afresh for each turn or call.
    pub rereads_in_scopes: bool,
    /// An unknown filter fails even in a branch that is not taken.
    pub checks_dead_branches: bool,
    /// `'dict object' has no attribute 'x'`, and not `object of type 'dict' has no attribute 'x'`.
    pub jinja_wording: bool,
}

impl Rules {
    pub fn of(dialect: Dialect) -> Self {
        let classic = dialect == Dialect::Classic;
        Self {
            failures_wait: !classic,
            rereads_in_scopes: classic,
            checks_dead_branches: classic,
            jinja_wording: classic,
        }
    }
}
