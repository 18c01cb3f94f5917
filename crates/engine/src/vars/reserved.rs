//! Variables named like a keyword or one of Jinja's functions. They work, and earn a warning.

use std::sync::LazyLock;

use callsheet_playbook::keyword_names;
use callsheet_source::Diagnostic;
use callsheet_value::{Dict, Str, Value};

use super::TaskVars;
use crate::Engine;

const OTHER_NAMES: &str =
    "async_val loop_with with_ cycler dict joiner lipsum lookup namespace now q query range undef";
/// The keywords of which Ansible says nothing.
const FREE_KEYWORDS: [&str; 6] = ["gather_subset", "listen", "role", "user", "validate_argspec", "vars"];

static RESERVED: LazyLock<Dict> = LazyLock::new(|| {
    let keywords = keyword_names().filter(|name| !FREE_KEYWORDS.contains(name));
    keywords.chain(OTHER_NAMES.split(' ')).map(|name| (name, true)).collect()
});

impl Engine {
    pub(crate) fn warn_if_reserved(&self, name: &Str) {
        if RESERVED.get_text(name).is_some() {
            self.warn(match self.rules.reserved_names_are_placed {
                true => Diagnostic::new(format!("Found variable using reserved name '{name}'.")).at(name.span()),
                false => Diagnostic::new(format!("Found variable using reserved name: {name}")),
            });
        }
    }

    /// Looks at all that a task sees on one host.
    pub(crate) fn warn_of_reserved(&self, variables: &TaskVars) {
        // The weakest layer is what keywords imply, `environment` among it.
        for layer in variables.stack().skip(1) {
            // A role's defaults may be thousands, and most layers hold none of these names.
            if layer.len() <= RESERVED.len() || RESERVED.keys().any(|name| layer.get_any(name).is_some()) {
                layer.keys().filter_map(Value::as_text).for_each(|name| self.warn_if_reserved(name));
            }
        }
    }
}
