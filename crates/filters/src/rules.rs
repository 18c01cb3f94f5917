//! Where the dialects' filters differ.

use callsheet_jinja::Context;
use callsheet_value::Dialect;

pub(crate) struct Rules {
    /// `default` and `defined` take the result of an `if` with no `else` for undefined.
    pub(crate) missing_else_is_undefined: bool,
    pub(crate) bool_keeps_none: bool,
    /// What `string` and `to_json` give is never read back as a literal.
    pub(crate) marks_verbatim_text: bool,
    /// `type_debug` tells where text came from.
    pub(crate) names_text_subclasses: bool,
    /// `to_yaml` writes a vaulted value's ciphertext, and not its plaintext.
    pub(crate) yaml_keeps_vaults: bool,
    /// `items` gives nothing for an undefined value.
    pub(crate) undefined_has_no_items: bool,
    /// `combine` refuses an undefined value at any depth, and not only among the members that it merges.
    pub(crate) combine_checks_all: bool,
    /// `pprint` sorts keys and breaks long lines.
    pub(crate) pprint_wraps: bool,
    pub(crate) json_sorts_keys_as_text: bool,
    /// The JSON filters take a `profile`, and `vault_to_text` and `preprocess_unsafe` no longer have an effect.
    pub(crate) json_has_profiles: bool,
    /// `none | from_yaml_all` is an empty list.
    pub(crate) none_has_no_documents: bool,
    /// What `strftime(utc=true)` gives for `%Z`.
    pub(crate) utc_name: &'static str,
    /// `strftime` knows `%f`.
    pub(crate) strftime_has_fractions: bool,
    /// A stray space in the message of `mandatory`, which playbooks compare whole.
    pub(crate) mandatory_gap: &'static str,
}

impl Rules {
    pub(crate) fn of(context: &dyn Context) -> Self {
        let classic = context.dialect() == Dialect::Classic;
        Self {
            missing_else_is_undefined: classic,
            bool_keeps_none: classic,
            marks_verbatim_text: classic,
            names_text_subclasses: classic,
            yaml_keeps_vaults: classic,
            undefined_has_no_items: classic,
            combine_checks_all: classic,
            pprint_wraps: classic,
            strftime_has_fractions: !classic,
            mandatory_gap: if classic { " " } else { "" },
            json_sorts_keys_as_text: !classic,
            json_has_profiles: !classic,
            none_has_no_documents: !classic,
            utc_name: if classic { "GMT" } else { "UTC" },
        }
    }
}
