//! A compiled template. Names are already slots, and filters already found.

use callsheet_value::{Str, Value};

use crate::Kind;
use crate::call::Builtin;
use crate::methods::Methods;
use crate::operators::{Comparison, Operator};
use crate::scopes::{Binding, ScopeId, Scopes};

#[derive(Default)]
pub struct Template {
    pub(crate) body: Vec<Node>,
    /// What a bare expression has in place of a body.
    pub(crate) expression: Option<Expr>,
    pub(crate) scopes: Scopes,
    pub(crate) bindings: Vec<Binding>,
    /// The names that may come from outside.
    pub(crate) globals: Vec<Str>,
    pub(crate) functions: Vec<Function>,
    pub(crate) macros: Vec<Macro>,
    pub(crate) loops: Vec<For>,
    pub(crate) blocks: Vec<Block>,
    /// Whether it might change a list or dictionary, or uses a template that might.
    pub(crate) mutates: bool,
    /// Whether any `loop` is asked about other turns than this one.
    pub(crate) looks_around: bool,
}

/// What a template takes from its surroundings.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Uses {
    /// The names that it reads and never sets, in order of appearance.
    pub variables: Vec<Str>,
    pub filters: Vec<Str>,
    pub tests: Vec<Str>,
}

impl Template {
    pub fn uses(&self) -> Uses {
        let mut variables = Vec::new();
        for binding in &self.bindings {
            let name = &self.globals[binding.global];
            if binding.locals.is_empty() && !variables.contains(name) && !matches!(&**name, "self" | "super") {
                variables.push(name.clone());
            }
        }
        let named = |kind| self.functions.iter().filter(|it| it.kind == kind).map(|it| it.name.clone()).collect();
        Uses { variables, filters: named(Kind::Filter), tests: named(Kind::Test) }
    }
}

pub(crate) struct Function {
    pub(crate) kind: Kind,
    pub(crate) name: Str,
    pub(crate) builtin: Option<&'static Builtin>,
}

pub(crate) struct Node {
    pub(crate) statement: Statement,
    pub(crate) line: u32,
}

pub(crate) enum Statement {
    Text(Value),
    Print(Expr),

    Do(Expr),
    If(Vec<(Expr, Vec<Node>)>, Vec<Node>),
    For(usize),
    Set(Target, Expr),
    /// Renders a body into a slot.
    Capture(usize, Scoped),
    With(Vec<(Target, Expr)>, Scoped),
    Block(usize, ScopeId),
    Extends(Expr),
    Include {
        source: Source,
        ignore_missing: bool,
    },
    Import(Source, usize),
    From(Source, Vec<(Str, usize)>),
    Break,
    Continue,
}

/// Another template, and the scope whose names it sees, if it is used with context.
pub(crate) struct Source {
    pub(crate) name: Expr,
    pub(crate) context: Option<ScopeId>,
}

pub(crate) struct Scoped {
    pub(crate) scope: ScopeId,
    pub(crate) body: Vec<Node>,
}

pub(crate) enum Target {
    Slot(usize),
    Unpack(Vec<Target>),
    /// `namespace.name`
    Field(Expr, Str),
}

pub(crate) struct For {
    pub(crate) target: Target,
    pub(crate) items: Expr,
    pub(crate) condition: Option<Expr>,
    pub(crate) each: Scoped,
    pub(crate) otherwise: Scoped,
    pub(crate) recursive: bool,
    /// The slot of `loop`.
    pub(crate) state: usize,
}

pub(crate) struct Macro {
    pub(crate) name: Str,
    pub(crate) parameters: Vec<(Str, usize, Option<Expr>)>,
    /// The slots of `varargs`, `kwargs` and `caller`.
    pub(crate) special: [usize; 3],
    pub(crate) inner: Scoped,
}

pub(crate) struct Block {
    pub(crate) name: Str,
    pub(crate) required: bool,
    pub(crate) inner: Scoped,
}

pub(crate) enum Expr {
    Constant(Value),
    /// A string literal that is a template.
    Embedded(Str),
    /// An index into the template's bindings.
    Name(usize),
    List(Vec<Expr>),
    Tuple(Vec<Expr>),
    Dict(Vec<(Expr, Expr)>),
    Attribute(Box<Expr>, Attribute),
    Item(Box<[Expr; 2]>),
    Slice(Box<Expr>, Box<[Expr; 3]>),
    Not(Box<Expr>),
    Sign {
        negate: bool,
        operand: Box<Expr>,
    },
    Binary(Operator, Box<[Expr; 2]>),
    And(Box<[Expr; 2]>),
    Or(Box<[Expr; 2]>),
    Concat(Vec<Expr>),
    Compare(Box<Expr>, Vec<(Comparison, Expr)>),
    /// The condition and the two results.
    If(Box<[Expr; 3]>),
    Call(Box<Expr>, Box<Arguments>),
    /// A filter or test. Its subject is the first argument.
    Apply(usize, Box<Arguments>),
    Macro(usize),
}

pub(crate) struct Attribute {
    pub(crate) name: Value,
    pub(crate) methods: Option<&'static Methods>,
}

#[derive(Default)]
pub(crate) struct Arguments {
    pub(crate) positional: Vec<Expr>,
    pub(crate) named: Vec<(Str, Expr)>,
    pub(crate) star: Option<Expr>,
    pub(crate) double_star: Option<Expr>,
}
