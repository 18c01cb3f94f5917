//! A play's tree as instructions for the state machine, without the tasks that the tags leave out.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use callsheet_playbook::{Node, Play, RoleDefinition, Task};
use callsheet_source::Diagnostic;

use super::state_machine::{Block, Item, Items, RunContext};
use crate::Engine;
use crate::vars::PlayVars;

#[derive(Clone)]
pub(super) enum Instruction {
    Task(Arc<Task>),
    /// With its index among the play's handlers.
    Handler(usize, Arc<Task>),
    /// The flush of handlers that ends each section of a play.
    Flush {
        ends_play: bool,
    },
    /// From here on, a repeat of the role is left out.
    RoleEnd(Arc<RoleDefinition>),
}

pub(super) struct Compiler<'a> {
    pub engine: &'a Engine,
    pub variables: &'a Arc<PlayVars>,
}

fn block(body: Vec<Item<Instruction>>, always: Vec<Item<Instruction>>) -> Item<Instruction> {
    Item::Block(Arc::new(Block { id: None, body, rescue: Vec::new(), always }))
}

/// What we add stands in a block of its own, so that a host which runs it has left the block before.
fn alone(instruction: Instruction) -> Item<Instruction> {
    block(vec![Item::Instruction(instruction)], Vec::new())
}

impl Compiler<'_> {
    pub fn play(&self, play: &Play, force_handlers: bool) -> Result<Items<Instruction>, Diagnostic> {
        let mut items = Vec::new();
        for (index, section) in play.sections.iter().enumerate() {
            let ends_play = index + 1 == play.sections.len();
            let (tasks, flush) = (self.tasks(section)?, alone(Instruction::Flush { ends_play }));
            if force_handlers {
                items.push(block(tasks, vec![flush]));
            } else {
                items.extend(tasks.into_iter().chain([flush]));
            }
        }
        Ok(items.into())
    }

    pub fn tasks(&self, nodes: &[Node]) -> Result<Vec<Item<Instruction>>, Diagnostic> {
        let mut items = Vec::new();
        for node in nodes {
            match node {
                Node::Task(task) => {
                    if self.selects(task)? {
                        items.push(Item::Instruction(Instruction::Task(task.clone())));
                    }
                }
                Node::Block(written) => {
                    let body = self.tasks(&written.tasks)?;
                    let (rescue, always) = (self.tasks(&written.rescue)?, self.tasks(&written.always)?);
                    let is_plain = rescue.is_empty() && always.is_empty();
                    // A handler's failure belongs to the block that flushed it, unless its own block deals with it.
                    if is_plain && body.iter().all(is_handler) {
                        items.extend(body);
                    } else {
                        items.push(Item::Block(Arc::new(Block { id: (!is_plain).then(new_id), body, rescue, always })));
                    }
                }
                Node::Role(body) => {
                    items.extend(self.tasks(&body.dependencies)?);
                    items.extend(self.tasks(&body.tasks)?);
                    items.push(alone(Instruction::RoleEnd(body.role.definition.clone())));
                }
            }
        }
        Ok(items)
    }

    /// Tags do not apply to handlers.
    pub fn selects(&self, task: &Task) -> Result<bool, Diagnostic> {
        Ok(task.context.handlers || self.engine.selects(&self.engine.tags(self.variables, &task.context)?))
    }
}

fn is_handler(item: &Item<Instruction>) -> bool {
    matches!(item, Item::Instruction(Instruction::Task(task)) if task.context.handlers)
}

/// An id for a block, or a pass through a handler.
pub(super) fn new_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Relaxed)
}

/// For walking through a play without running it.
pub(super) struct Searching;

impl RunContext<Instruction> for Searching {
    fn gathering(&self) -> Option<Instruction> {
        None
    }

    fn skips(&self, _: &Instruction) -> bool {
        false
    }

    fn notified_from(&self, _: usize) -> Option<(usize, Instruction)> {
        None
    }
}
