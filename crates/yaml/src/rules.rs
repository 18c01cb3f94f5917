use callsheet_value::Dialect;

#[derive(Clone, Copy)]
pub struct Rules {
    /// Whether `!unsafe 1` is a number rather than text.
    pub unsafe_scalars_are_typed: bool,
}

impl Rules {
    pub fn of(dialect: Dialect) -> Self {
        Self { unsafe_scalars_are_typed: dialect == Dialect::Modern }
    }
}
