//! Turns tokens into a [`Template`].

mod expressions;
mod statements;

use callsheet_source::{Diagnostic, Span};
use callsheet_value::{Error, ErrorKind, Str};

use crate::ast::{Expr, Function};
use crate::call::Builtin;
use crate::lexer::{Lexed, Lexer, Token};
use crate::scopes::{Binding, ScopeId, TOP};
use crate::{Goal, Kind, Result, Syntax, Template};

/// Bounds the depth of the tree. A bracket or a statement costs more than one link of a chain.
const MAX_DEPTH: usize = 1000;
const NESTING_COST: usize = 10;

type FindBuiltin<'a> = &'a dyn Fn(Kind, &str) -> Option<&'static Builtin>;

struct Parser<'a> {
    tokens: Vec<(Token<'a>, u32)>,
    at: usize,
    syntax: &'a Syntax,
    goal: Goal,
    find_builtin: FindBuiltin<'a>,
    template: Template,
    scope: ScopeId,
    /// Each use of a name, to be resolved at the end.
    uses: Vec<(&'a str, ScopeId)>,
    depth: usize,
    in_loop: bool,
}

impl Template {
    /// `origin` is where the first line is, if the lines are those of a file.
    pub fn compile(
        source: &str,
        goal: Goal,
        syntax: &Syntax,
        origin: Option<Span>,
        find_builtin: FindBuiltin,
    ) -> Result<Self> {
        let unix = source.contains('\r').then(|| source.replace("\r\n", "\n").replace('\r', "\n"));
        let source = unix.as_deref().unwrap_or(source);
        let source = if syntax.keep_trailing_newline { source } else { source.strip_suffix('\n').unwrap_or(source) };
        let lexer = Lexer::new(source, syntax);
        let tokens = if goal == Goal::Template { lexer.template() } else { lexer.expression() };
        let parsed = tokens.and_then(|tokens| {
            let (template, uses) = (Self::default(), Vec::new());
            Parser { tokens, at: 0, syntax, goal, find_builtin, template, scope: TOP, uses, depth: 0, in_loop: false }
                .whole()
        });
        parsed.map_err(|(message, line)| {
            let what = if goal == Goal::Template { "template" } else { "expression" };
            let diagnostic = Diagnostic::new(format!("Syntax error in {what}: {message}"));
            let diagnostic = match ["'do'", "'break'", "'continue'"]
                .iter()
                .position(|tag| message.contains(&format!("unknown tag {tag}")))
            {
                Some(index) => {
                    let extension = if index == 0 { "do" } else { "loopcontrols" };
                    diagnostic.hint(format!("add `jinja2.ext.{extension}` to `jinja2_extensions` in ansible.cfg"))
                }
                None => diagnostic,
            };
            Error::of(ErrorKind::Syntax, diagnostic.at(origin.map(|origin| line_of(origin, line))))
        })
    }
}

pub(crate) fn line_of(origin: Span, line: u32) -> Span {
    origin.source.at(origin.line + line - 1, 1)
}

impl<'a> Parser<'a> {
    fn whole(mut self) -> Lexed<Template> {
        self.template.scopes.open_frame(None);
        if self.goal == Goal::Template {
            self.template.body = self.body(&[])?;
        } else {
            self.template.expression = Some(self.tuple(Self::expression, false)?);
            if *self.peek() != Token::End {
                return self.fail(format!("unexpected '{}' after the expression", self.peek().describe()));
            }
        }
        let (mut template, mut used) = (self.template, Vec::new());
        for (name, scope) in self.uses {
            let global = template.globals.iter().position(|known| **known == *name).unwrap_or_else(|| {
                template.globals.push(name.into());
                template.globals.len() - 1
            });
            template.bindings.push(Binding { locals: template.scopes.resolve(scope, name), global });
            used.push((scope, global));
        }
        used.sort_unstable();
        used.into_iter().for_each(|(scope, global)| template.scopes.uses_global(scope, global));
        Ok(template)
    }

    fn ahead(&self, count: usize) -> &Token<'a> {
        self.tokens.get(self.at + count).map_or(&Token::End, |(token, _)| token)
    }

    fn peek(&self) -> &Token<'a> {
        self.ahead(0)
    }

    fn line(&self) -> u32 {
        self.tokens.get(self.at).or(self.tokens.last()).map_or(1, |(_, line)| *line)
    }

    fn fail<T>(&self, message: impl Into<String>) -> Lexed<T> {
        Err((message.into(), self.line()))
    }

    /// Whether the next token is this word or symbol.
    fn sees(&self, text: &str) -> bool {
        matches!(self.peek(), Token::Name(found) | Token::Symbol(found) if *found == text)
    }

    fn eat(&mut self, text: &str) -> bool {
        let found = self.sees(text);
        self.at += usize::from(found);
        found
    }

    fn unexpected<T>(&self, wanted: &str) -> Lexed<T> {
        match self.peek() {
            Token::End => self.fail(format!("unexpected end of template, expected '{wanted}'.")),
            found => self.fail(format!("expected token '{wanted}', got '{}'", found.describe())),
        }
    }

    fn expect(&mut self, text: &str) -> Lexed<()> {
        if self.eat(text) { Ok(()) } else { self.unexpected(text) }
    }

    fn expect_token(&mut self, token: &Token) -> Lexed<()> {
        if self.peek() != token {
            return self.unexpected(token.describe());
        }
        self.at += 1;
        Ok(())
    }

    fn name(&mut self) -> Lexed<&'a str> {
        let Token::Name(name) = *self.peek() else { return self.unexpected("name") };
        self.at += 1;
        Ok(name)
    }

    fn deepen(&mut self, cost: usize) -> Lexed<()> {
        self.depth += cost;
        if self.depth > MAX_DEPTH { self.fail("it is nested too deeply") } else { Ok(()) }
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Lexed<T>) -> Lexed<T> {
        let before = self.depth;
        self.deepen(NESTING_COST)?;
        parse(self).inspect(|_| self.depth = before)
    }

    fn read(&mut self, name: &'a str) -> Expr {
        self.uses.push((name, self.scope));
        Expr::Name(self.uses.len() - 1)
    }

    fn declare(&mut self, name: &str) -> usize {
        self.template.scopes.declare(self.scope, name)
    }

    /// Reads the dotted name of a filter or test.
    fn function(&mut self, kind: Kind) -> Lexed<usize> {
        let mut name = self.name()?.to_owned();
        while self.eat(".") {
            name = format!("{name}.{}", self.name()?);
        }
        let functions = &mut self.template.functions;
        Ok(functions.iter().position(|known| known.kind == kind && *known.name == name).unwrap_or_else(|| {
            functions.push(Function { kind, builtin: (self.find_builtin)(kind, &name), name: Str::from(name) });
            functions.len() - 1
        }))
    }
}
