//! Walks a compiled template.

mod calls;
mod expressions;
mod statements;
mod templates;

use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use callsheet_value::{Dict, Error, Str, Undefined, Value};

use crate::objects::{BlockReference, Place};
use crate::output::Output;
use crate::scopes::{Local, ScopeId, TOP};
use crate::{Callee, Context, Joining, Loaded, Loader, Result, Template, access, cell};

/// One render of a template or expression.
pub struct Run<'a> {
    context: &'a dyn Context,
    loader: Loader<'a>,
    joining: Joining,
    /// Whether lists and dictionaries are made cells as they are met.
    thaws: bool,
    /// Whether reading a variable again could give something else, and the dialect does read it again.
    rereads: bool,
    /// Zero until a macro needs it.
    serial: u64,
    /// The variables read so far, which all of the render's templates share.
    variables: Vec<(Str, Value)>,
    units: Vec<Unit>,
    frames: Vec<Frame>,
    frame: usize,
    /// The frames below this number may be used by a macro, so they stay.
    pinned: usize,
    depth: usize,
}

/// One use of a template: the render's own, an include, an import or a block.
struct Unit {
    loaded: Loaded,
    /// The locals of the template that uses it.
    given: Dict,
    sees_variables: bool,
    /// The templates that extend it, the last descendant first.
    heirs: Option<Rc<[Loaded]>>,
    parent: Option<Loaded>,
    globals: Vec<Option<Value>>,
    callees: Vec<Option<Callee>>,
}

struct Frame {
    unit: usize,
    /// The frame in which its macro was defined.
    outer: usize,
    slots: Vec<Option<Value>>,
}

thread_local! {
    static NOTHING: Dict = Dict::new();
}

impl Unit {
    fn new(loaded: &Loaded, given: Option<Dict>, sees_variables: bool) -> Self {
        let given = given.unwrap_or_else(|| NOTHING.with(Dict::clone));
        let (globals, callees) =
            (vec![None; loaded.template.globals.len()], vec![None; loaded.template.functions.len()]);
        Self { loaded: loaded.clone(), given, sees_variables, heirs: None, parent: None, globals, callees }
    }
}

impl<'a> Run<'a> {
    pub fn new(context: &'a dyn Context, loader: Loader<'a>, joining: Joining) -> Self {
        let (variables, units, frames) = (Vec::new(), Vec::new(), Vec::new());
        Self {
            context,
            loader,
            joining,
            thaws: false,
            rereads: false,
            serial: 0,
            variables,
            units,
            frames,
            frame: 0,
            pinned: 0,
            depth: 0,
        }
    }

    /// The template's joined output, or the expression's value. It holds no cells.
    pub fn render(mut self, loaded: &Loaded) -> Result<Value> {
        let template = &*loaded.template;
        self.thaws = template.mutates;
        let value = self.in_unit(Unit::new(loaded, None, true), TOP, |run| match &template.expression {
            Some(expression) => run.evaluate(template, expression),
            None => run.collect(|run, out| run.whole_template(template, out)),
        })?;
        if self.thaws { access::freeze(&value) } else { Ok(value) }
    }

    fn collect(&mut self, print: impl FnOnce(&mut Self, &mut Output) -> Result<()>) -> Result<Value> {
        let mut out = Output::new(self.joining);
        print(self, &mut out)?;
        out.finish()
    }

    fn in_unit<T>(&mut self, unit: Unit, scope: ScopeId, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.context.rules().checks_dead_branches {
            let unknown =
                unit.loaded.template.functions.iter().filter(|it| it.builtin.is_none() && !it.name.contains('.'));
            for function in unknown {
                self.context.choose(function.kind, &function.name, None)?;
            }
        }
        let (index, frame) = (self.units.len(), self.frames.len());
        self.units.push(unit);
        let result = self.in_frame(index, frame, scope, work);
        if self.frames.len() == frame {
            self.units.truncate(index);
        }
        result
    }

    fn in_frame<T>(
        &mut self,
        unit: usize,
        outer: usize,
        scope: ScopeId,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let (index, size) = (self.frames.len(), self.units[unit].loaded.template.scopes.frame_size(scope));
        self.frames.push(Frame { unit, outer, slots: vec![None; size] });
        let result = self.deeper(index, work);
        self.frames.truncate(index.max(self.pinned));
        result
    }

    /// Works in a frame, as one more level of recursion.
    fn deeper<T>(&mut self, frame: usize, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let limit = self.context.limits().recursion;
        if self.depth > limit {
            return Err(Error::limit(format!(
                "maximum recursion depth exceeded: macros or includes nest more than {limit} deep"
            )));
        }
        let caller = std::mem::replace(&mut self.frame, frame);
        self.depth += 1;
        let result = work(self);
        self.depth -= 1;
        self.frame = caller;
        result
    }

    /// Keeps the current frame for a macro or recursive loop to come back to.
    fn place(&mut self, index: usize) -> Place {
        static RUNS: AtomicU64 = AtomicU64::new(1);
        if self.serial == 0 {
            self.serial = RUNS.fetch_add(1, Relaxed);
        }
        self.pinned = self.pinned.max(self.frame + 1);
        Place { run: self.serial, frame: self.frame, index }
    }

    #[inline]
    fn unit(&self) -> &Unit {
        &self.units[self.frames[self.frame].unit]
    }

    fn unit_mut(&mut self) -> &mut Unit {
        &mut self.units[self.frames[self.frame].unit]
    }

    #[inline]
    fn thaw(&self, value: Value) -> Value {
        if self.thaws { cell::thawed(&value).unwrap_or(value) } else { value }
    }

    #[inline]
    fn store(&mut self, slot: usize, value: Value) {
        self.frames[self.frame].slots[slot] = Some(self.thaw(value));
    }

    #[inline]
    fn local(&self, local: Local) -> Option<&Value> {
        (0..local.up).fold(&self.frames[self.frame], |frame, _| &self.frames[frame.outer]).slots[local.slot].as_ref()
    }

    /// A name's value, if it is at hand.
    #[inline]
    fn known(&self, template: &Template, binding: usize) -> Option<&Value> {
        let binding = &template.bindings[binding];
        binding
            .locals
            .iter()
            .find_map(|local| self.local(*local))
            .or_else(|| self.unit().globals[binding.global].as_ref())
    }

    fn fetch(&mut self, template: &Template, binding: usize) -> Result<Value> {
        let index = template.bindings[binding].global;
        let name = &template.globals[index];
        let found = match self.unit().given.get_text(name) {
            Some(given) => Some(given.clone()),
            None if **name == *"self" => Some(Value::object(BlockReference { name: None, from: 0 })),
            None if self.unit().sees_variables => self.variable(name)?,
            None => None,
        };
        let value = found.or_else(|| self.context.global(name)).unwrap_or_else(|| Undefined::variable(name));
        self.unit_mut().globals[index] = Some(value.clone());
        Ok(value)
    }

    fn variable(&mut self, name: &Str) -> Result<Option<Value>> {
        if let Some((_, value)) = self.variables.iter().find(|(known, _)| known == name) {
            return Ok(Some(self.thaw(value.clone())));
        }
        let effects = self.context.effects();
        let Some(mut value) = self.context.variable(name)? else { return Ok(None) };
        let had_effects = self.context.effects() != effects;
        if self.context.rules().rereads_in_scopes {
            self.rereads |= had_effects || self.thaws;
            if had_effects {
                return Ok(Some(self.thaw(value)));
            }
        } else {
            value = self.thaw(value);
        }
        self.variables.push((name.clone(), value.clone()));
        Ok(Some(self.thaw(value)))
    }

    /// Starts a turn of a loop, a call of a macro or the like, with none of its names set.
    #[inline]
    fn clear(&mut self, template: &Template, scope: ScopeId) {
        let slots = &mut self.frames[self.frame].slots;
        template.scopes.slots(scope).for_each(|slot| slots[slot] = None);
        if self.rereads {
            template.scopes.globals(scope).iter().for_each(|global| self.unit_mut().globals[*global] = None);
        }
    }
}
