//! Gives each local name a slot in its frame. A template, a macro and a block each have a frame;
//! loops and `with` only open a scope within one.

use callsheet_value::Str;

pub(crate) type ScopeId = usize;

pub(crate) const TOP: ScopeId = 0;

#[derive(Default)]
pub(crate) struct Scopes {
    scopes: Vec<Scope>,
    /// For each frame, whether each slot is ever read.
    frames: Vec<Vec<bool>>,
}

struct Scope {
    parent: Option<ScopeId>,
    frame: usize,
    names: Vec<(Str, usize)>,
    /// The outside names that it uses, and no scope around it does.
    globals: Vec<usize>,
}

/// A slot, so many frames outwards.
#[derive(Clone, Copy)]
pub(crate) struct Local {
    pub(crate) up: usize,
    pub(crate) slot: usize,
}

/// Where to look for one use of a name: the first of `locals` that is set, else outside.
pub(crate) struct Binding {
    pub(crate) locals: Vec<Local>,
    pub(crate) global: usize,
}

impl Scopes {
    pub(crate) fn open(&mut self, parent: ScopeId) -> ScopeId {
        self.scopes.push(Scope {
            parent: Some(parent),
            frame: self.scopes[parent].frame,
            names: Vec::new(),
            globals: Vec::new(),
        });
        self.scopes.len() - 1
    }

    pub(crate) fn open_frame(&mut self, parent: Option<ScopeId>) -> ScopeId {
        self.scopes.push(Scope { parent, frame: self.frames.len(), names: Vec::new(), globals: Vec::new() });
        self.frames.push(Vec::new());
        self.scopes.len() - 1
    }

    pub(crate) fn declare(&mut self, scope: ScopeId, name: &str) -> usize {
        let scope = &mut self.scopes[scope];
        if let Some((_, slot)) = scope.names.iter().find(|(known, _)| **known == *name) {
            return *slot;
        }
        let slots = &mut self.frames[scope.frame];
        scope.names.push((name.into(), slots.len()));
        slots.push(false);
        slots.len() - 1
    }

    /// Every name that a scope sees, innermost first, with the frame that holds it.
    fn walk(&self, scope: ScopeId) -> impl Iterator<Item = (&Str, Local, usize)> {
        let outwards = std::iter::successors(Some((&self.scopes[scope], 0)), |(inner, up)| {
            let outer = &self.scopes[inner.parent?];
            Some((outer, up + usize::from(outer.frame != inner.frame)))
        });
        outwards.flat_map(|(scope, up)| {
            scope.names.iter().map(move |(name, slot)| (name, Local { up, slot: *slot }, scope.frame))
        })
    }

    pub(crate) fn visible(&self, scope: ScopeId) -> impl Iterator<Item = (&Str, Local)> {
        self.walk(scope).map(|(name, local, _)| (name, local))
    }

    /// To be called once all is parsed, since a macro may use a name that is set further down.
    pub(crate) fn resolve(&mut self, scope: ScopeId, name: &str) -> Vec<Local> {
        let found: Vec<_> =
            self.walk(scope).filter(|(known, ..)| ***known == *name).map(|(_, local, frame)| (local, frame)).collect();
        if let Some((local, frame)) = found.first() {
            self.frames[*frame][local.slot] = true;
        }
        found.into_iter().map(|(local, _)| local).collect()
    }

    /// To be called for the scopes in the order in which they were opened.
    pub(crate) fn uses_global(&mut self, scope: ScopeId, global: usize) {
        let mut outwards = std::iter::successors(Some(&self.scopes[scope]), |inner| Some(&self.scopes[inner.parent?]));
        if !outwards.any(|scope| scope.globals.contains(&global)) {
            self.scopes[scope].globals.push(global);
        }
    }

    pub(crate) fn globals(&self, scope: ScopeId) -> &[usize] {
        &self.scopes[scope].globals
    }

    pub(crate) fn is_read(&self, scope: ScopeId, slot: usize) -> bool {
        self.frames[self.scopes[scope].frame][slot]
    }

    pub(crate) fn shares_frame(&self, a: ScopeId, b: ScopeId) -> bool {
        self.scopes[a].frame == self.scopes[b].frame
    }

    pub(crate) fn frame_size(&self, scope: ScopeId) -> usize {
        self.frames[self.scopes[scope].frame].len()
    }

    pub(crate) fn slots(&self, scope: ScopeId) -> impl Iterator<Item = usize> {
        self.scopes[scope].names.iter().map(|(_, slot)| *slot)
    }
}
