//! Text, `{{ }}` and `{% %}`.

use callsheet_value::{Str, Trust};

use super::Parser;
use crate::ast::{Block, Expr, For, Macro, Node, Scoped, Source, Statement, Target};
use crate::lexer::{Lexed, Token};
use crate::scopes::{ScopeId, TOP};

/// The local that holds a captured body. No template can spell it.
const CAPTURED: &str = "";

impl<'a> Parser<'a> {
    /// Nodes up to one of the tags in `ends`, whose name is left as the next token.
    pub(super) fn body(&mut self, ends: &[&str]) -> Lexed<Vec<Node>> {
        let mut nodes = Vec::new();
        loop {
            let (token, line) = (self.peek().clone(), self.line());
            self.at += 1;
            let statement = match token {
                Token::Text(text) => Statement::Text(
                    Str::new(text.replace('\n', &self.syntax.newline_sequence), Trust::Trusted, None).into(),
                ),
                Token::VariableStart => {
                    let value = self.tuple(Self::expression, false)?;
                    self.expect_token(&Token::VariableEnd)?;
                    Statement::Print(value)
                }
                Token::BlockStart if ends.iter().any(|end| self.sees(end)) => return Ok(nodes),
                Token::BlockStart => {
                    let statement = self.nested(|parser| parser.statement(&mut nodes, ends))?;
                    self.expect_token(&Token::BlockEnd)?;
                    statement
                }
                _ if ends.is_empty() => return Ok(nodes),
                _ => {
                    return self.fail(format!(
                        "Unexpected end of template. Jinja was looking for the following tags: {}.",
                        either(ends)
                    ));
                }
            };
            nodes.push(Node { statement, line });
        }
    }

    /// The end of this tag, and the body that follows it.
    fn suite(&mut self, ends: &[&str]) -> Lexed<Vec<Node>> {
        self.eat(":");
        self.expect_token(&Token::BlockEnd)?;
        self.body(ends)
    }

    fn within<T>(&mut self, scope: ScopeId, in_loop: bool, parse: impl FnOnce(&mut Self) -> Lexed<T>) -> Lexed<T> {
        let outer = (std::mem::replace(&mut self.scope, scope), std::mem::replace(&mut self.in_loop, in_loop));
        parse(self).inspect(|_| (self.scope, self.in_loop) = outer)
    }

    /// A body in `scope`, with its closing tag.
    fn scoped(&mut self, scope: ScopeId, in_loop: bool, end: &str) -> Lexed<Scoped> {
        let body = self.within(scope, in_loop, |parser| parser.suite(&[end]))?;
        self.expect(end).map(|()| Scoped { scope, body })
    }

    fn inner_scope(&mut self) -> ScopeId {
        self.template.scopes.open(self.scope)
    }

    /// A statement that takes two nodes adds the first to `before`.
    fn statement(&mut self, before: &mut Vec<Node>, ends: &[&str]) -> Lexed<Statement> {
        let tag = self.name()?;
        self.template.mutates |= matches!(tag, "include" | "import" | "from" | "extends");
        Ok(match tag {
            "if" => self.branches()?,
            "for" => self.for_loop()?,
            "set" => {
                let target = self.targets(true)?;
                let value =
                    if self.eat("=") { self.tuple(Self::expression, false)? } else { self.captured(before, "endset")? };
                Statement::Set(target, value)
            }
            "filter" => Statement::Print(self.captured(before, "endfilter")?),
            "print" => Statement::Print(self.expression()?),
            "with" => self.with()?,
            "autoescape" => self.autoescape()?,
            "macro" => {
                let name = self.name()?;
                let (scope, parameters) = self.signature()?;
                Statement::Set(Target::Slot(self.declare(name)), self.macro_body(name, scope, parameters, "endmacro")?)
            }
            "call" => self.call_block()?,
            "block" => self.block()?,
            "extends" => Statement::Extends(self.expression()?),
            "include" => {
                let name = self.expression()?;
                let ignore_missing =
                    *self.ahead(1) == Token::Name("missing") && self.eat("ignore") && self.eat("missing");
                Statement::Include { source: self.source(name, true), ignore_missing }
            }
            "import" => {
                let name = self.expression()?;
                self.expect("as")?;
                let alias = self.name()?;
                Statement::Import(self.source(name, false), self.declare(alias))
            }
            "from" => self.import_names()?,
            "do" if self.syntax.allow_do => Statement::Do(self.tuple(Self::expression, false)?),
            "break" | "continue" if self.syntax.allow_loop_controls => match (self.in_loop, tag) {
                (false, _) => return self.fail(format!("'{tag}' outside loop")),
                (_, "break") => Statement::Break,
                _ => Statement::Continue,
            },
            _ if ends.is_empty() => return self.fail(format!("Encountered unknown tag '{tag}'.")),
            _ => {
                return self.fail(format!(
                    "Encountered unknown tag '{tag}'. Jinja was looking for the following tags: {}.",
                    either(ends)
                ));
            }
        })
    }

    fn branches(&mut self) -> Lexed<Statement> {
        let mut branches = Vec::new();
        loop {
            branches.push((self.tuple(Self::or, false)?, self.suite(&["elif", "else", "endif"])?));
            if !self.eat("elif") {
                let otherwise = if self.eat("else") { self.suite(&["endif"])? } else { Vec::new() };
                return self.expect("endif").map(|()| Statement::If(branches, otherwise));
            }
        }
    }

    fn targets(&mut self, allow_fields: bool) -> Lexed<Target> {
        let first = self.target(allow_fields)?;
        if !self.sees(",") {
            return Ok(first);
        }
        let mut all = vec![first];
        while self.eat(",") && !["in", "=", ")"].iter().any(|end| self.sees(end)) {
            all.push(self.target(allow_fields)?);
        }
        Ok(Target::Unpack(all))
    }

    fn target(&mut self, allow_fields: bool) -> Lexed<Target> {
        if self.eat("(") {
            let inner = self.nested(|parser| parser.targets(allow_fields))?;
            return self.expect(")").map(|()| inner);
        }
        match self.name()? {
            name @ ("true" | "True" | "false" | "False" | "none" | "None") => {
                self.fail(format!("can't assign to '{name}'"))
            }
            name if allow_fields && self.eat(".") => Ok(Target::Field(self.read(name), self.name()?.into())),
            name => Ok(Target::Slot(self.declare(name))),
        }
    }

    fn for_loop(&mut self) -> Lexed<Statement> {
        let scope = self.inner_scope();
        let target = self.within(scope, false, |parser| parser.targets(false))?;
        let state = self.template.scopes.declare(scope, "loop");
        self.expect("in")?;
        let items = self.tuple(Self::or, false)?;
        let condition = if self.eat("if") { Some(self.within(scope, false, Self::expression)?) } else { None };
        let recursive = self.eat("recursive");
        let each = Scoped { scope, body: self.within(scope, true, |parser| parser.suite(&["endfor", "else"]))? };
        let scope = self.inner_scope();
        let otherwise = match self.eat("else") {
            true => self.scoped(scope, self.in_loop, "endfor")?,
            false => self.expect("endfor").map(|()| Scoped { scope, body: Vec::new() })?,
        };
        self.template.loops.push(For { target, items, condition, each, otherwise, recursive, state });
        Ok(Statement::For(self.template.loops.len() - 1))
    }

    /// Filters, and a body for them to work on.
    fn captured(&mut self, before: &mut Vec<Node>, end: &str) -> Lexed<Expr> {
        let (slot, line) = (self.declare(CAPTURED), self.line());
        let mut value = self.read(CAPTURED);
        if end == "endfilter" {
            value = self.filter(value)?;
        }
        while self.eat("|") {
            self.deepen(1)?;
            value = self.filter(value)?;
        }
        let scope = self.inner_scope();
        before.push(Node { statement: Statement::Capture(slot, self.scoped(scope, self.in_loop, end)?), line });
        Ok(value)
    }

    fn with(&mut self) -> Lexed<Statement> {
        let (scope, mut assignments) = (self.inner_scope(), Vec::new());
        while *self.peek() != Token::BlockEnd {
            if !assignments.is_empty() {
                self.expect(",")?;
            }
            let target = self.within(scope, false, |parser| parser.targets(false))?;
            self.expect("=")?;
            assignments.push((target, self.expression()?));
        }
        Ok(Statement::With(assignments, self.scoped(scope, self.in_loop, "endwith")?))
    }

    /// Under Ansible it only opens a scope, and escapes nothing.
    fn autoescape(&mut self) -> Lexed<Statement> {
        self.expression()?;
        let scope = self.inner_scope();
        Ok(Statement::With(Vec::new(), self.scoped(scope, self.in_loop, "endautoescape")?))
    }

    fn signature(&mut self) -> Lexed<(ScopeId, Vec<Parameter>)> {
        let scope = self.template.scopes.open_frame(Some(self.scope));
        if !self.eat("(") {
            return Ok((scope, Vec::new()));
        }
        let parameter = |parser: &mut Self| {
            let name = parser.name()?;
            Ok((name.into(), parser.declare(name), if parser.eat("=") { Some(parser.expression()?) } else { None }))
        };
        let parameters: Vec<Parameter> = self.within(scope, false, |parser| parser.separated(")", parameter))?;
        if !parameters.is_sorted_by_key(|(_, _, default)| default.is_some()) {
            return self.fail("non-default argument follows default argument");
        }
        Ok((scope, parameters))
    }

    fn macro_body(&mut self, name: &str, scope: ScopeId, parameters: Vec<Parameter>, end: &str) -> Lexed<Expr> {
        let special = ["varargs", "kwargs", "caller"].map(|name| self.template.scopes.declare(scope, name));
        let inner = self.scoped(scope, false, end)?;
        self.template.macros.push(Macro { name: name.into(), parameters, special, inner });
        Ok(Expr::Macro(self.template.macros.len() - 1))
    }

    fn call_block(&mut self) -> Lexed<Statement> {
        let (scope, parameters) = self.signature()?;
        let Expr::Call(callee, mut arguments) = self.expression()? else { return self.fail("expected call") };
        arguments.named.push(("caller".into(), self.macro_body("caller", scope, parameters, "endcall")?));
        Ok(Statement::Print(Expr::Call(callee, arguments)))
    }

    fn block(&mut self) -> Lexed<Statement> {
        let name = self.name()?;
        let (scoped, required) = (self.eat("scoped"), self.eat("required"));
        let scope = self.template.scopes.open_frame(None);
        let inner = self.scoped(scope, false, "endblock")?;
        self.eat(name);
        if self.template.blocks.iter().any(|block| *block.name == *name) {
            return self.fail(format!("block '{name}' defined twice"));
        }
        self.template.blocks.push(Block { name: name.into(), required, inner });
        if scoped && self.in_loop {
            self.read("loop");
        }
        let sees = if scoped || !self.template.scopes.shares_frame(self.scope, TOP) { self.scope } else { TOP };
        Ok(Statement::Block(self.template.blocks.len() - 1, sees))
    }

    fn source(&mut self, name: Expr, mut with_context: bool) -> Source {
        if *self.ahead(1) == Token::Name("context") && (self.sees("with") || self.sees("without")) {
            with_context = self.sees("with");
            self.at += 2;
        }
        Source { name, context: with_context.then_some(self.scope) }
    }

    fn import_names(&mut self) -> Lexed<Statement> {
        let (template, mut names) = (self.expression()?, Vec::new());
        self.expect("import")?;
        while *self.ahead(1) != Token::Name("context") {
            let name = self.name()?;
            if name.starts_with('_') {
                return self.fail("names starting with an underline can not be imported");
            }
            let alias = if self.eat("as") { self.name()? } else { name };
            names.push((name.into(), self.declare(alias)));
            if !self.eat(",") {
                break;
            }
        }
        Ok(Statement::From(self.source(template, false), names))
    }
}

/// A name, its slot and its default.
type Parameter = (Str, usize, Option<Expr>);

fn either(tags: &[&str]) -> String {
    tags.iter().map(|tag| format!("'{tag}'")).collect::<Vec<_>>().join(" or ")
}
