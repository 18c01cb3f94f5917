//! Reads a JMESPath expression.

use callsheet_jinja::operators::Comparison;
use callsheet_jinja::{Result, bail};
use callsheet_value::{Trust, Value, json};

const MAX_NODES_DEEP: usize = 200;

pub(super) enum Node {
    Current,
    Literal(Value),
    /// A key or an index.
    Member(Value),
    Slice([Option<i64>; 3]),
    Flatten,
    Values,
    Where(Box<Node>),
    /// Applies to each item, and drops what is null.
    Each(Box<Node>),
    Then(Box<[Node; 2]>),
    Or(Box<[Node; 2]>),
    And(Box<[Node; 2]>),
    Not(Box<Node>),
    Compare(Comparison, Box<[Node; 2]>),
    List(Vec<Node>),
    Dict(Vec<(Value, Node)>),
    Call(String, Vec<Node>),
    /// `&expression`
    Reference(Box<Node>),
}

/// What may follow an expression, with how tightly it binds.
const INFIX: [(&str, u8); 13] = [
    ("||", 2),
    ("|", 1),
    ("&&", 3),
    ("==", 5),
    ("!=", 5),
    ("<=", 5),
    (">=", 5),
    ("<", 5),
    (">", 5),
    ("[]", 9),
    ("[?", 21),
    (".", 40),
    ("[", 55),
];
const STAR: u8 = 20;

pub(super) fn parse(text: &str) -> Result<Node> {
    let mut parser = Parser { rest: text, depth: 0 };
    let node = parser.expression(0)?;
    if parser.rest.trim().is_empty() { Ok(node) } else { parser.unexpected() }
}

fn then(first: Node, second: Node) -> Node {
    Node::Then(Box::new([first, second]))
}

struct Parser<'a> {
    rest: &'a str,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn unexpected<T>(&self) -> Result<T> {
        bail!(
            "invalid JMESPath expression: unexpected {}",
            if self.rest.is_empty() { "end".into() } else { format!("'{}'", self.rest) }
        )
    }

    fn sees(&mut self, text: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.starts_with(text)
    }

    fn eat(&mut self, text: &str) -> bool {
        self.sees(text).then(|| self.rest = &self.rest[text.len()..]).is_some()
    }

    fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) { Ok(()) } else { self.unexpected() }
    }

    fn run(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let (run, rest) = self
            .rest
            .trim_start()
            .split_at(self.rest.trim_start().find(|c| !belongs(c)).unwrap_or(self.rest.trim_start().len()));
        self.rest = rest;
        run
    }

    /// Up to the closing quote, whose opening one is already taken.
    fn quoted(&mut self, quote: char) -> Result<&'a str> {
        let mut escaped = false;
        let ends = |c: char| {
            !std::mem::replace(&mut escaped, false) && {
                escaped = c == '\\';
                c == quote
            }
        };
        let Some((body, rest)) = self.rest.split_once(ends) else {
            bail!("invalid JMESPath expression: unclosed {quote}")
        };
        self.rest = rest;
        Ok(body)
    }

    fn name(&mut self) -> Result<Value> {
        if self.eat("\"") {
            return Ok(json::parse(&format!("\"{}\"", self.quoted('"')?), Trust::Plain)?);
        }
        if !self.rest.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') {
            return self.unexpected();
        }
        Ok(self.run(|c| c.is_ascii_alphanumeric() || c == '_').into())
    }

    fn separated<T>(&mut self, close: &str, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        self.expect(close).map(|()| items)
    }

    fn deepen(&mut self) -> Result<()> {
        self.depth += 1;
        if self.depth > MAX_NODES_DEEP { bail!("the JMESPath expression is nested too deeply") } else { Ok(()) }
    }

    fn expression(&mut self, binding: u8) -> Result<Node> {
        let before = self.depth;
        self.deepen()?;
        let mut left = self.prefix()?;
        while let Some((symbol, power)) =
            INFIX.into_iter().find(|(symbol, _)| self.sees(symbol)).filter(|(_, power)| *power > binding)
        {
            self.deepen()?;
            self.eat(symbol);
            left = match symbol {
                "." => then(left, self.after_dot(power)?),
                "[]" | "[?" | "[" => then(left, self.bracket(symbol)?),
                _ => {
                    let pair = Box::new([left, self.expression(power)?]);
                    match Comparison::named(symbol) {
                        Some(comparison) => Node::Compare(comparison, pair),
                        None if symbol == "||" => Node::Or(pair),
                        None if symbol == "&&" => Node::And(pair),
                        None => Node::Then(pair),
                    }
                }
            };
        }
        self.depth = before;
        Ok(left)
    }

    fn prefix(&mut self) -> Result<Node> {
        let opener =
            ["[]", "[?", "[", "{", "(", "*", "@", "!", "&", "`", "'"].into_iter().find(|opener| self.eat(opener));
        let is_index = |rest: &str| {
            rest.starts_with(|c: char| c.is_ascii_digit() || "-:".contains(c))
                || rest.strip_prefix('*').is_some_and(|it| it.trim_start().starts_with(']'))
        };
        Ok(match opener {
            Some("[") if !is_index(self.rest.trim_start()) => Node::List(self.separated("]", |it| it.expression(0))?),
            Some(opener @ ("[]" | "[?" | "[")) => self.bracket(opener)?,
            Some("{") => {
                Node::Dict(self.separated("}", |it| Ok((it.name()?, it.expect(":").and_then(|()| it.expression(0))?)))?)
            }
            Some("(") => self.expression(0).and_then(|inner| self.expect(")").map(|()| inner))?,
            Some("*") => self.projected(Node::Values, STAR)?,
            Some("@") => Node::Current,
            Some("!") => Node::Not(Box::new(self.expression(45)?)),
            Some("&") => Node::Reference(Box::new(self.expression(0)?)),
            Some("'") => Node::Literal(self.quoted('\'')?.replace("\\'", "'").into()),
            Some(_) => {
                let text = self.quoted('`')?.replace("\\`", "`");
                Node::Literal(
                    json::parse(&text, Trust::Plain)
                        .or_else(|_| json::parse(&format!("\"{}\"", text.trim_start()), Trust::Plain))?,
                )
            }
            None => match self.name()? {
                name if !self.eat("(") => Node::Member(name),
                name if self.eat(")") => Node::Call(name.to_text(), Vec::new()),
                name => Node::Call(name.to_text(), self.separated(")", |it| it.expression(0))?),
            },
        })
    }

    fn after_dot(&mut self, binding: u8) -> Result<Node> {
        if self.eat("[") {
            return Ok(Node::List(self.separated("]", |it| it.expression(0))?));
        }
        match self.rest.chars().next() {
            Some('{' | '*') => self.prefix(),
            Some('a'..='z' | 'A'..='Z' | '_' | '"') => self.expression(binding),
            _ => self.unexpected(),
        }
    }

    /// `source`, and then what follows applied to each of its items.
    fn projected(&mut self, source: Node, binding: u8) -> Result<Node> {
        self.deepen()?;
        let each = if self.sees("[") && !self.sees("[]") {
            self.expression(binding)?
        } else if self.eat(".") {
            self.after_dot(binding)?
        } else {
            Node::Current
        };
        Ok(then(source, Node::Each(Box::new(each))))
    }

    fn bracket(&mut self, opener: &str) -> Result<Node> {
        if opener == "[]" {
            return self.projected(Node::Flatten, 9);
        } else if opener == "[?" {
            let condition = Box::new(self.expression(0)?);
            return self.expect("]").and_then(|()| self.projected(Node::Where(condition), 21));
        } else if self.eat("*") {
            return self.expect("]").and_then(|()| self.projected(Node::Current, STAR));
        }
        let mut bounds = Vec::new();
        while bounds.is_empty() || self.eat(":") {
            bounds.push(self.run(|c| c.is_ascii_digit() || c == '-').parse::<i64>().ok());
        }
        self.expect("]")?;
        match bounds[..] {
            [Some(index)] => Ok(Node::Member(index.into())),
            [start, stop] => self.projected(Node::Slice([start, stop, None]), STAR),
            [start, stop, step] => self.projected(Node::Slice([start, stop, step]), STAR),
            _ => self.unexpected(),
        }
    }
}
