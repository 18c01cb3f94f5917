//! Expressions, from the loosest binding to the tightest.

use callsheet_value::{Str, Trust, Undefined, Value};

use super::Parser;
use crate::ast::{Arguments, Attribute, Expr};
use crate::lexer::{Lexed, Token};
use crate::operators::{Comparison, Operator};
use crate::{Goal, Kind, methods};

type Step<'a> = fn(&mut Parser<'a>) -> Lexed<Expr>;

const NOTHING: Expr = Expr::Constant(Value::None);

fn constants(items: &[Expr]) -> Option<Vec<Value>> {
    items.iter().map(|item| if let Expr::Constant(value) = item { Some(value.clone()) } else { None }).collect()
}

impl<'a> Parser<'a> {
    /// Items with commas between them, or just one.
    pub(super) fn tuple(&mut self, item: Step<'a>, in_brackets: bool) -> Lexed<Expr> {
        let mut items = Vec::new();
        while !matches!(self.peek(), Token::VariableEnd | Token::BlockEnd | Token::End | Token::Symbol(")")) {
            let next = item(self)?;
            let more = self.eat(",");
            if !more && items.is_empty() {
                return Ok(next);
            }
            items.push(next);
            if !more {
                break;
            }
        }
        if items.is_empty() && !in_brackets {
            return self.fail(format!("Expected an expression, got '{}'", self.peek().describe()));
        }
        Ok(Expr::Tuple(items))
    }

    pub(super) fn expression(&mut self) -> Lexed<Expr> {
        self.nested(|parser| {
            let mut result = parser.or()?;
            while parser.eat("if") {
                parser.deepen(1)?;
                let condition = parser.or()?;
                let otherwise =
                    if parser.eat("else") { parser.expression()? } else { Expr::Constant(Undefined::no_else()) };
                result = Expr::If(Box::new([condition, result, otherwise]));
            }
            Ok(result)
        })
    }

    fn chain(
        &mut self,
        words: &[&str],
        operand: Step<'a>,
        join: impl Fn(usize, Box<[Expr; 2]>) -> Expr,
    ) -> Lexed<Expr> {
        let before = self.depth;
        let mut left = operand(self)?;
        while let Some(index) = words.iter().position(|word| self.eat(word)) {
            self.deepen(1)?;
            left = join(index, Box::new([left, operand(self)?]));
        }
        self.depth = before;
        Ok(left)
    }

    fn binary<const N: usize>(&mut self, operators: [Operator; N], operand: Step<'a>) -> Lexed<Expr> {
        self.chain(&operators.map(Operator::symbol), operand, |index, pair| Expr::Binary(operators[index], pair))
    }

    pub(super) fn or(&mut self) -> Lexed<Expr> {
        self.chain(
            &["or"],
            |parser| parser.chain(&["and"], Self::not, |_, pair| Expr::And(pair)),
            |_, pair| Expr::Or(pair),
        )
    }

    fn not(&mut self) -> Lexed<Expr> {
        if self.eat("not") { Ok(Expr::Not(Box::new(self.nested(Self::not)?))) } else { self.comparison() }
    }

    fn comparison(&mut self) -> Lexed<Expr> {
        let sum = |parser: &mut Self| parser.binary([Operator::Add, Operator::Subtract], Self::concat);
        let (first, mut rest) = (sum(self)?, Vec::new());
        loop {
            let comparison = match Comparison::SYMBOLS.iter().find(|(symbol, _)| self.eat(symbol)) {
                Some((_, comparison)) => *comparison,
                None if self.eat("in") => Comparison::In,
                None if *self.ahead(1) == Token::Name("in") && self.eat("not") && self.eat("in") => Comparison::NotIn,
                None => return Ok(if rest.is_empty() { first } else { Expr::Compare(Box::new(first), rest) }),
            };
            rest.push((comparison, sum(self)?));
        }
    }

    fn concat(&mut self) -> Lexed<Expr> {
        let product = |parser: &mut Self| {
            let operators = [Operator::Multiply, Operator::Divide, Operator::FloorDivide, Operator::Modulo];
            parser.binary(operators, |parser| parser.binary([Operator::Power], Self::filtered))
        };
        let mut parts = vec![product(self)?];
        while self.eat("~") {
            parts.push(product(self)?);
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { Expr::Concat(parts) })
    }

    fn filtered(&mut self) -> Lexed<Expr> {
        let before = self.depth;
        let mut result = self.unary()?;
        loop {
            result = if self.eat("|") {
                self.filter(result)?
            } else if self.eat("is") {
                self.test(result)?
            } else if self.sees("(") {
                Expr::Call(Box::new(result), self.arguments(Vec::new())?)
            } else {
                self.depth = before;
                return Ok(result);
            };
            self.deepen(1)?;
        }
    }

    pub(super) fn filter(&mut self, subject: Expr) -> Lexed<Expr> {
        Ok(Expr::Apply(self.function(Kind::Filter)?, self.arguments(vec![subject])?))
    }

    fn test(&mut self, subject: Expr) -> Lexed<Expr> {
        let negated = self.eat("not");
        let function = self.function(Kind::Test)?;
        let mut positional = vec![subject];
        let arguments = match self.peek() {
            Token::Name("is") => return self.fail("You cannot chain multiple tests with is"),
            Token::Name("else" | "or" | "and") => self.arguments(positional)?,
            Token::Name(_) | Token::String(_) | Token::Number(_) | Token::Symbol("[" | "{") => {
                positional.push(self.postfixed()?);
                Box::new(Arguments { positional, ..Arguments::default() })
            }
            _ => self.arguments(positional)?,
        };
        let test = Expr::Apply(function, arguments);
        Ok(if negated { Expr::Not(Box::new(test)) } else { test })
    }

    fn unary(&mut self) -> Lexed<Expr> {
        let Some(sign) = ["-", "+"].into_iter().find(|sign| self.eat(sign)) else { return self.postfixed() };
        Ok(match self.nested(Self::unary)? {
            Expr::Constant(Value::Int(number @ 0..)) if sign == "-" => Expr::Constant(Value::Int(-number)),
            operand => Expr::Sign { negate: sign == "-", operand: Box::new(operand) },
        })
    }

    fn postfixed(&mut self) -> Lexed<Expr> {
        let mut result = self.primary()?;
        loop {
            result = if self.eat(".") {
                self.attribute(result)?
            } else if self.eat("[") {
                self.subscript(result)?
            } else if self.sees("(") {
                Expr::Call(Box::new(result), self.arguments(Vec::new())?)
            } else {
                return Ok(result);
            };
            self.deepen(1)?;
        }
    }

    fn note_member(&mut self, name: &str) {
        self.template.mutates |= methods::mutates(name);
        self.template.looks_around |=
            matches!(name, "last" | "length" | "revindex" | "revindex0" | "nextitem" | "previtem");
    }

    fn attribute(&mut self, owner: Expr) -> Lexed<Expr> {
        if let Token::Number(index @ Value::Int(_)) = self.peek().clone() {
            self.at += 1;
            return Ok(Expr::Item(Box::new([owner, Expr::Constant(index)])));
        }
        let name = self.name()?;
        self.note_member(name);
        Ok(Expr::Attribute(Box::new(owner), Attribute { name: name.into(), methods: methods::named(name) }))
    }

    fn subscript(&mut self, owner: Expr) -> Lexed<Expr> {
        let mut bounds = [NOTHING; 3];
        let mut colons = 0;
        loop {
            if !self.sees(":") && !self.sees("]") {
                bounds[colons] = self.expression()?;
            } else if colons == 0 && self.sees("]") {
                bounds[0] = Expr::Tuple(Vec::new());
            }
            if colons == 2 || !self.eat(":") {
                break;
            }
            colons += 1;
        }
        if colons > 0 {
            return self.expect("]").map(|()| Expr::Slice(Box::new(owner), Box::new(bounds)));
        }
        let [mut key, ..] = bounds;
        if self.eat(",") {
            key = Expr::Tuple(std::iter::once(key).chain(self.separated("]", Self::expression)?).collect());
        } else {
            self.expect("]")?;
        }
        if let Expr::Constant(Value::Str(name)) = &key {
            self.note_member(name);
        }
        Ok(Expr::Item(Box::new([owner, key])))
    }

    /// Items with commas between them, up to and including `close`.
    pub(super) fn separated<T>(&mut self, close: &str, mut item: impl FnMut(&mut Self) -> Lexed<T>) -> Lexed<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(item(self)?);
            if !self.sees(close) {
                self.expect(",")?;
            }
        }
        Ok(items)
    }

    /// What is in brackets, if there are any, after `positional`.
    fn arguments(&mut self, positional: Vec<Expr>) -> Lexed<Box<Arguments>> {
        let mut all = Box::new(Arguments { positional, ..Arguments::default() });
        if !self.eat("(") {
            return Ok(all);
        }
        self.separated(")", |parser| {
            let is_named = matches!((parser.peek(), parser.ahead(1)), (Token::Name(_), Token::Symbol("=")));
            match all.double_star {
                None if all.star.is_none() && parser.eat("*") => all.star = Some(parser.expression()?),
                None if parser.eat("**") => all.double_star = Some(parser.expression()?),
                None if is_named => {
                    let name = parser.name()?;
                    if all.named.iter().any(|(known, _)| **known == *name) {
                        return parser.fail(format!("keyword argument repeated: {name}"));
                    }
                    parser.at += 1;
                    all.named.push((name.into(), parser.expression()?));
                }
                None if all.star.is_none() && all.named.is_empty() => all.positional.push(parser.expression()?),
                _ => return parser.fail("invalid syntax for function call expression"),
            }
            Ok(())
        })?;
        Ok(all)
    }

    fn primary(&mut self) -> Lexed<Expr> {
        let token = self.peek().clone();
        self.at += 1;
        Ok(match token {
            Token::Name("true" | "True") => Expr::Constant(true.into()),
            Token::Name("false" | "False") => Expr::Constant(false.into()),
            Token::Name("none" | "None") => NOTHING,
            Token::Name(name) => self.read(name),
            Token::Number(number) => Expr::Constant(number),
            Token::String(mut text) => {
                while let Token::String(more) = self.peek() {
                    text.push_str(more);
                    self.at += 1;
                }
                let text = Str::new(text, Trust::Trusted, None);
                if self.goal == Goal::ExpressionWithTemplates && text.has_braces() {
                    Expr::Embedded(text)
                } else {
                    Expr::Constant(text.into())
                }
            }
            Token::Symbol("(") => {
                let inner = self.tuple(Self::expression, true)?;
                self.expect(")").map(|()| inner)?
            }
            Token::Symbol("[") => {
                let items = self.separated("]", Self::expression)?;
                constants(&items).map_or(Expr::List(items), |values| Expr::Constant(values.into()))
            }
            Token::Symbol("{") => Expr::Dict(self.separated("}", |parser| {
                let key = parser.expression()?;
                parser.expect(":")?;
                Ok((key, parser.expression()?))
            })?),
            other => {
                self.at -= 1;
                return self.fail(format!("unexpected '{}'", other.describe()));
            }
        })
    }
}
