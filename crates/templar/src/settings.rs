use callsheet_jinja::Limits;
use callsheet_value::Dialect;

#[derive(Clone, Debug)]
pub struct Settings {
    pub dialect: Dialect,
    /// Only classic heeds it.
    pub jinja2_native: bool,
    /// Such as `jinja2.ext.do` and `jinja2.ext.loopcontrols`.
    pub jinja2_extensions: Vec<String>,
    /// A condition that is not a boolean earns a warning, instead of failing.
    pub allow_broken_conditionals: bool,
    /// Modern renders templates in the string literals of conditions and lookups.
    pub allow_embedded_templates: bool,
    /// Classic renders what lookups return.
    pub allow_unsafe_lookups: bool,
    /// Whether hosts share the results of templates that read the same values.
    pub memo: bool,
    /// Roughly how many bytes those results may hold.
    pub memo_bytes: usize,
    pub limits: Limits,
}

impl Settings {
    pub fn new(dialect: Dialect) -> Self {
        Self {
            dialect,
            jinja2_native: false,
            jinja2_extensions: Vec::new(),
            allow_broken_conditionals: dialect == Dialect::Classic,
            allow_embedded_templates: true,
            allow_unsafe_lookups: false,
            memo: true,
            memo_bytes: 128 << 20,
            limits: Limits::default(),
        }
    }
}
