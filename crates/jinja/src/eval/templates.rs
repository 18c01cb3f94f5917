//! `include`, `import`, `extends` and blocks.

use std::rc::Rc;

use callsheet_value::{Dict, Error, Object, Str, Undefined, Value};

use super::{Run, Unit};
use crate::access::settle;
use crate::ast::{Expr, Source, Statement};
use crate::objects::{BlockReference, Module};
use crate::output::Output;
use crate::scopes::{ScopeId, TOP};
use crate::{Loaded, Result, Template, bail};

impl Run<'_> {
    /// The body, and then that of the template which it extends.
    pub(super) fn whole_template(&mut self, template: &Template, out: &mut Output) -> Result<()> {
        let muted = out.muted;
        self.nodes(template, &template.body, out)?;
        let Some(parent) = self.unit_mut().parent.take() else { return Ok(()) };
        out.muted = muted;
        let unit = Unit {
            heirs: Some(self.lineage()),
            ..Unit::new(&parent, Some(self.seen_from(template, TOP)), self.unit().sees_variables)
        };
        self.in_unit(unit, TOP, |run| run.whole_template(&parent.template, out))
    }

    pub(super) fn use_template(&mut self, template: &Template, statement: &Statement, out: &mut Output) -> Result<()> {
        match statement {
            Statement::Block(index, scope) if !out.muted => {
                self.block(&template.blocks[*index].name, 0, self.seen_from(template, *scope), out)?;
            }
            Statement::Extends(name) => {
                let parent = self.load(template, name)??;
                if self.unit_mut().parent.replace(parent).is_some() {
                    bail!("extended multiple times");
                }
                out.muted = true;
            }
            Statement::Include { source, ignore_missing } => match self.load(template, &source.name)? {
                Ok(other) => self.in_unit(self.unit_for(template, source, &other), TOP, |run| {
                    run.whole_template(&other.template, out)
                })?,
                Err(_) if *ignore_missing => {}
                Err(error) => return Err(error),
            },
            Statement::Import(source, slot) => {
                let module = self.import(template, source)?;
                self.store(*slot, Value::object(module));
            }
            Statement::From(source, names) => {
                let module = self.import(template, source)?;
                for (name, slot) in names {
                    let missing =
                        || Undefined::because(format!("the template does not export the requested name '{name}'"));
                    self.store(*slot, module.attribute(name).unwrap_or_else(missing));
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// The first that exists of the templates named. The inner error says that none does.
    fn load(&mut self, template: &Template, names: &Expr) -> Result<Result<Loaded>> {
        let names = settle(&self.evaluate(template, names)?)?;
        for name in names.one_or_many() {
            if let Some(found) = (self.loader)(&name.to_text())? {
                return Ok(Ok(found));
            }
        }
        Ok(Err(Error::new(format!("the template {} was not found in the search path", names.repr()))))
    }

    fn locals(&self, template: &Template, scope: ScopeId) -> Dict {
        let mut locals = Dict::new();
        for (name, local) in template.scopes.visible(scope) {
            if let Some(value) = self.local(local).filter(|_| !locals.contains(name)) {
                locals.insert(name, value);
            }
        }
        locals
    }

    fn seen_from(&self, template: &Template, scope: ScopeId) -> Dict {
        self.unit().given.merged(&self.locals(template, scope), false)
    }

    /// What a block sees when it is called by name.
    pub(super) fn top_level(&self) -> Dict {
        let template = &self.unit().loaded.template;
        if self.frames[self.frame].outer == self.frame && self.unit().given.get("super").is_none() {
            self.seen_from(template, TOP)
        } else {
            self.unit().given.clone()
        }
    }

    fn unit_for(&self, template: &Template, source: &Source, other: &Loaded) -> Unit {
        let mut given = source.context.map(|scope| self.seen_from(template, scope));
        given.as_mut().and_then(|given| given.remove("super"));
        Unit::new(other, given, source.context.is_some() && self.unit().sees_variables)
    }

    fn import(&mut self, template: &Template, source: &Source) -> Result<Module> {
        let other = self.load(template, &source.name)??;
        self.in_unit(self.unit_for(template, source, &other), TOP, |run| {
            let printed = run.collect(|run, out| run.whole_template(&other.template, out))?;
            Ok(Module { exports: run.locals(&other.template, TOP), printed })
        })
    }

    /// The templates whose blocks count here, the last descendant first.
    fn lineage(&self) -> Rc<[Loaded]> {
        let unit = self.unit();
        match &unit.heirs {
            Some(all) if unit.given.contains("super") => all.clone(),
            heirs => heirs.iter().flat_map(|heirs| heirs.iter()).chain([&unit.loaded]).cloned().collect(),
        }
    }

    pub(super) fn block(&mut self, name: &Str, from: usize, mut given: Dict, out: &mut Output) -> Result<()> {
        let lineage = self.lineage();
        let mut versions =
            lineage.iter().filter_map(|it| Some((it, it.template.blocks.iter().find(|block| block.name == *name)?)));
        let Some((owner, block)) = versions.nth(from) else {
            return Err(Error::undefined(format!(
                "there is no {}block called '{name}'.",
                if from > 0 { "parent " } else { "" }
            )));
        };
        if block.required && from == 0 {
            bail!("Required block '{name}' not found");
        }
        // Having `super` is also what marks a unit as a block's.
        given.insert("super", Value::object(BlockReference { name: Some(name.clone()), from: from + 1 }));
        let unit = Unit { heirs: Some(lineage.clone()), ..Unit::new(owner, Some(given), self.unit().sees_variables) };
        self.in_unit(unit, block.inner.scope, |run| run.nodes(&owner.template, &block.inner.body, out).map(drop))
    }
}
