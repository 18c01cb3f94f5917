//! Where the dialects differ.

use callsheet_jinja::Joining;
use callsheet_value::Dialect;

use crate::Settings;

pub(crate) struct Rules {
    pub(crate) joining: Joining,
    /// `{{ name }}` alone gives the variable's value if that is stored as a number, a boolean or None.
    pub(crate) lone_names_keep_scalars: bool,
    /// Reading a container renders only the members that are used, and a failure waits to be used too.
    pub(crate) lazy: bool,
    /// Text that a template makes is a template in turn, unless the render read unsafe text.
    pub(crate) results_are_trusted: bool,
    /// `omit` is a random string, and not a value of its own.
    pub(crate) omit_is_text: bool,
    /// A finished result holds no tuples and no `omit`, and other objects are refused.
    pub(crate) results_are_storable: bool,
    /// `vars` shows variables as written, and `hostvars` does so for those it cannot render.
    pub(crate) views_show_source: bool,
    /// A condition must give a boolean, and is a template only if wholly in braces.
    pub(crate) strict_conditions: bool,
    /// A bare expression is evaluated as `{{ expression }}`, with that form's typing.
    pub(crate) expressions_are_templates: bool,
    /// With `allow_unsafe`, a lookup's result is neither marked nor joined.
    pub(crate) lookups_may_be_trusted: bool,
}

impl Rules {
    pub(crate) fn of(settings: &Settings) -> Self {
        let classic = settings.dialect == Dialect::Classic;
        Self {
            joining: match (classic, settings.jinja2_native) {
                (true, false) => Joining::TextThenLiteral,
                (true, true) => Joining::NativeThenLiteral,
                (false, _) => Joining::Native,
            },
            lone_names_keep_scalars: classic,
            lazy: !classic,
            results_are_trusted: classic,
            omit_is_text: classic,
            results_are_storable: !classic,
            views_show_source: classic,
            strict_conditions: !classic,
            expressions_are_templates: classic,
            lookups_may_be_trusted: classic,
        }
    }
}
