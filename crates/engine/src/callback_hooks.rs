//! What callback plugins may read and change of a run.

use std::sync::Arc;

use callsheet_inventory::Inventory;
use callsheet_playbook::Play;
use callsheet_source::Diagnostic;
use callsheet_templar::Scope;
use callsheet_value::Dict;

use crate::Engine;
use crate::vars::{Layers, PlayVars};

/// A play whose start has been emitted, and whose batch has run no task yet.
pub struct StartedPlay<'a> {
    engine: &'a Engine,
    play: &'a Play,
    variables: &'a Arc<PlayVars>,
}

impl StartedPlay<'_> {
    /// The play's own `vars`.
    pub fn vars(&self) -> &Dict {
        &self.variables.vars
    }

    /// The variables that a host has in this play, or with `None` those that need no host.
    pub fn scope(&self, host: Option<&str>) -> Result<Scope, Diagnostic> {
        let Self { engine, play, variables } = *self;
        let layers = Layers::new(engine, variables.clone(), &play.context, [play.head.dir.clone()].into());
        let Some(host) = host.and_then(|host| layers.store.inventory.host(host)) else {
            return layers.hostless_scope(engine);
        };
        Ok(layers.scope(engine, Arc::new(layers.variables(engine, Some(layers.store.host(host)))?)))
    }
}

impl Engine {
    /// The tasks that start afterwards see the change.
    pub fn change_inventory<T>(&self, change: impl FnOnce(&mut Inventory) -> T) -> T {
        let outcome = Arc::make_mut(&mut self.store.write()).change_inventory(change);
        self.templar.new_epoch();
        outcome
    }

    /// To follow each `PlayStarted` event. Gives the play's variables as the callbacks leave them.
    pub(crate) fn after_play_started(&self, play: &Play, variables: &Arc<PlayVars>) -> Arc<PlayVars> {
        if self.inventory().has_vars_plugins() {
            self.change_inventory(Inventory::forget_vars_plugins);
        }
        let started = StartedPlay { engine: self, play, variables };
        let changed = self.bridge().map(|bridge| bridge.play_started(&started)).unwrap_or_default();
        let mut variables = variables.clone();
        if !changed.is_empty() {
            Arc::make_mut(&mut variables).vars.extend(changed.iter());
        }
        variables
    }
}
