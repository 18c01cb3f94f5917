use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use callsheet_value::{List, MAX_DEPTH, Value};

use super::Run;
use crate::access::{iterate, too_deep};
use crate::ast::{Expr, For, Node, Scoped, Statement, Target};
use crate::objects::{Loop, Namespace};
use crate::output::Output;
use crate::parser::line_of;

use crate::{Result, Template, bail};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Flow {
    Onward,
    Break,
    Continue,
}

impl Run<'_> {
    pub(super) fn nodes(&mut self, template: &Template, nodes: &[Node], out: &mut Output) -> Result<Flow> {
        for node in nodes {
            match self.statement(template, &node.statement, out) {
                Ok(Flow::Onward) => {}
                Ok(flow) => return Ok(flow),
                Err(error) => return Err(error.at(self.unit().loaded.origin.map(|origin| line_of(origin, node.line)))),
            }
        }
        Ok(Flow::Onward)
    }

    #[inline]
    fn statement(&mut self, template: &Template, statement: &Statement, out: &mut Output) -> Result<Flow> {
        match statement {
            Statement::Text(text) => out.push(text)?,
            Statement::Print(_) if out.muted => {}
            Statement::Print(value) => match self.peek(template, value) {
                Some(value) => out.push(value)?,
                None => out.push(&self.evaluate(template, value)?)?,
            },
            Statement::Do(value) => drop(self.evaluate(template, value)?),
            Statement::If(branches, otherwise) => {
                for (condition, body) in branches {
                    if self.is_true(template, condition)? {
                        return self.nodes(template, body, out);
                    }
                }
                return self.nodes(template, otherwise, out);
            }
            Statement::For(index) => {
                let items = self.evaluate(template, &template.loops[*index].items)?;
                return self.for_loop(template, *index, &items, 0, out);
            }
            Statement::Set(target, value) => {
                let value = self.evaluate(template, value)?;
                self.assign(template, target, value)?;
            }
            Statement::Break => return Ok(Flow::Break),
            Statement::Continue => return Ok(Flow::Continue),
            _ => return self.rare_statement(template, statement, out),
        }
        Ok(Flow::Onward)
    }

    #[inline(never)]
    fn rare_statement(&mut self, template: &Template, statement: &Statement, out: &mut Output) -> Result<Flow> {
        let mut flow = Flow::Onward;
        match statement {
            Statement::Capture(slot, inner) => {
                let value = self.collect(|run, out| {
                    out.failures_wait = run.context.rules().failures_wait;
                    run.with(template, &[], inner, out).map(|ended| flow = ended)
                })?;
                self.store(*slot, value);
            }
            Statement::With(assignments, inner) => flow = self.with(template, assignments, inner, out)?,
            _ => self.use_template(template, statement, out)?,
        }
        Ok(flow)
    }

    fn with(
        &mut self,
        template: &Template,
        assignments: &[(Target, Expr)],
        inner: &Scoped,
        out: &mut Output,
    ) -> Result<Flow> {
        self.clear(template, inner.scope);
        for (target, value) in assignments {
            let value = self.evaluate(template, value)?;
            self.assign(template, target, value)?;
        }
        self.nodes(template, &inner.body, out)
    }

    fn assign(&mut self, template: &Template, target: &Target, value: Value) -> Result<()> {
        match target {
            Target::Slot(slot) => self.store(*slot, value),
            Target::Unpack(targets) => {
                let (items, wanted) = (iterate(&value)?, targets.len());
                if items.len() != wanted {
                    let problem = if items.len() > wanted { "too many" } else { "not enough" };
                    bail!("{problem} values to unpack (expected {wanted}, got {})", items.len());
                }
                for (target, item) in targets.iter().zip(items.iter()) {
                    self.assign(template, target, item.clone())?;
                }
            }
            Target::Field(owner, name) => {
                let owner = self.evaluate(template, owner)?;
                let Some(Namespace(fields)) = owner.downcast() else {
                    bail!("cannot assign attribute on non-namespace object")
                };
                // Only a namespace carries a value from one turn of a loop to the next.
                if value.holds().depth() > MAX_DEPTH {
                    return Err(too_deep());
                }
                fields.lock().insert(name, value);
            }
        }
        Ok(())
    }

    /// Starts a turn, and gives whether the loop's `if` lets it go on.
    #[inline]
    fn admits(&mut self, template: &Template, each: &For, item: &Value, condition: Option<&Expr>) -> Result<bool> {
        self.clear(template, each.each.scope);
        self.assign(template, &each.target, item.clone())?;
        condition.map_or(Ok(true), |condition| self.is_true(template, condition))
    }

    pub(super) fn for_loop(
        &mut self,
        template: &Template,
        index: usize,
        items: &Value,
        depth: usize,
        out: &mut Output,
    ) -> Result<Flow> {
        let each = &template.loops[index];
        let (mut items, mut condition) = (iterate(items)?, each.condition.as_ref());
        let has_state = template.scopes.is_read(each.each.scope, each.state);
        // The condition may depend on what earlier turns did, so it runs ahead only if `loop` needs that.
        if has_state
            && template.looks_around
            && let Some(condition) = condition.take()
        {
            let admitted = items.iter().filter_map(|item| {
                self.admits(template, each, item, Some(condition)).map(|it| it.then(|| item.clone())).transpose()
            });
            items = admitted.collect::<Result<List>>()?;
        }
        let state = has_state.then(|| {
            let recursion = each.recursive.then(|| self.place(index));
            Arc::new(Loop { items: items.clone(), index: 0.into(), depth, recursion, last_seen: None.into() })
        });
        let (mut turns, limits) = (0, self.context.limits());
        for item in items.iter() {
            if !self.admits(template, each, item, condition)? {
                continue;
            }
            if let Some(state) = &state {
                state.index.store(turns, Relaxed);
                self.store(each.state, Value::Object(state.clone()));
            }
            turns += 1;
            if self.nodes(template, &each.each.body, out)? == Flow::Break {
                break;
            }
            limits.check_text(out.len())?;
        }
        if turns == 0 { self.with(template, &[], &each.otherwise, out) } else { Ok(Flow::Onward) }
    }
}
