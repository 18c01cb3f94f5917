//! One host's place in a play, and every rule by which it moves.
//!
//! A host has a stack of frames: the play, then each block, include or flush of handlers that it is inside.
//! [`HostState::advance`] moves it to its next instruction, and [`HostState::apply`] takes in what happened there.
//!
//! Two things are left until the host next advances, because under Ansible both can be seen:
//! - A host stays inside a block until it starts a later instruction. If another host's failure is fatal for all, it
//!   fails there, and so runs that block's `rescue`.
//! - A failure moves only the innermost block. The enclosing ones learn of it at the next advance, so a second failure
//!   before then does not skip their `rescue`, and `clear_host_errors` lets the host go on after that block.

#[cfg(test)]
mod tests;

use std::sync::Arc;

pub(super) type Items<T> = Arc<[Item<T>]>;

pub(super) enum Item<T> {
    Instruction(T),
    Block(Arc<Block<T>>),
    /// What one item of a dynamic include brought. The number orders it among those of all hosts.
    Included(usize, Items<T>),
}

pub(super) struct Block<T> {
    /// Only a block that was written with a `rescue` or an `always` has one.
    pub id: Option<u64>,
    pub body: Vec<Item<T>>,
    pub rescue: Vec<Item<T>>,
    pub always: Vec<Item<T>>,
}

#[derive(Clone)]
pub(super) enum HostState<T> {
    Running(Stack<T>),
    /// It keeps its place, in case its errors are cleared.
    Unreachable(Stack<T>),
    /// Out of this play, and in the later ones.
    Ended,
    Failed,
}

pub(super) enum Transition<T> {
    Fail,
    BecomeUnreachable,
    ClearErrors,
    /// `end_host`, `end_batch` or `end_play`.
    End,
    FlushHandlers,
    Include(Items<T>),
}

/// What [`HostState::advance`] needs to know of the run, for one host.
pub(super) trait RunContext<T> {
    /// The instruction that gathers facts, if the host needs it.
    fn gathering(&self) -> Option<T>;

    fn skips(&self, instruction: &T) -> bool;

    /// The first handler from `index` on that the host has notified, with its index.
    fn notified_from(&self, index: usize) -> Option<(usize, T)>;
}

/// What a host passed on its way to an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Boundary {
    /// The end of this block's `rescue`.
    Rescued { block: u64 },
    /// The end of a handler, and of what it included.
    HandlerEnded { index: usize },
}

#[derive(Clone)]
pub(super) struct Stack<T> {
    /// The play's own list comes first.
    frames: Vec<Frame<T>>,
    /// After a handler fails, the next flush goes on from there, and not from the first handler.
    next_handler: usize,
}

#[derive(Clone)]
enum Frame<T> {
    Gathering {
        is_started: bool,
    },
    List {
        items: Items<T>,
        next: usize,
    },
    Block(BlockFrame<T>),
    /// `included` counts the instructions that the handlers' includes have run.
    Flush {
        next: usize,
        included: usize,
        is_in_handler: bool,
    },
}

#[derive(Clone)]
struct BlockFrame<T> {
    block: Arc<Block<T>>,
    part: Part,
    next: usize,
    has_failed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Body,
    Rescue,
    Always,
    Over,
}

/// The depth of a block that is directly in the play.
const TOP_LEVEL: usize = 2;

impl<T: Clone> HostState<T> {
    pub fn new(play: Items<T>) -> Self {
        Self::Running(Stack { frames: vec![Frame::List { items: play, next: 0 }], next_handler: 0 })
    }

    /// The same place, but facts are gathered first.
    pub fn after_gathering(mut self) -> Self {
        if let Self::Running(stack) = &mut self {
            stack.frames.push(Frame::Gathering { is_started: false });
        }
        self
    }

    pub fn apply(&mut self, transition: Transition<T>) {
        use HostState::{Ended, Failed, Running, Unreachable};
        *self = match (std::mem::replace(self, Ended), transition) {
            (Running(mut stack), Transition::Fail) => stack.fail().map_or(Failed, |()| Running(stack)),
            (Unreachable(mut stack), Transition::Fail) => stack.fail().map_or(Failed, |()| Unreachable(stack)),
            (Running(stack), Transition::BecomeUnreachable) => Unreachable(stack),
            (Running(mut stack) | Unreachable(mut stack), Transition::ClearErrors) => {
                stack.blocks_mut().for_each(|frame| frame.has_failed = false);
                Running(stack)
            }
            (Failed, Transition::ClearErrors) => Ended,
            (Running(stack), Transition::End) if stack.ends_failed() => Failed,
            (Running(_), Transition::End) => Ended,
            (Running(mut stack), Transition::FlushHandlers) => {
                stack.frames.push(Frame::Flush { next: stack.next_handler, included: 0, is_in_handler: false });
                Running(stack)
            }
            (Running(mut stack), Transition::Include(items)) => {
                stack.frames.push(Frame::List { items, next: 0 });
                Running(stack)
            }
            (unchanged, _) => unchanged,
        };
    }

    /// Moves to the next instruction. With none left, a host that was running has now ended or failed.
    pub fn advance(&mut self, context: &impl RunContext<T>, passed: &mut Vec<Boundary>) -> Option<T> {
        let Self::Running(stack) = self else { return None };
        let outcome = stack.advance(context, passed);
        match outcome {
            Ok(Some(_)) => {}
            Ok(None) => *self = Self::Ended,
            Err(Unrescued) => *self = Self::Failed,
        }
        outcome.ok().flatten()
    }

    /// Sorts as the instructions are written, with what an include or a flush brings just after it.
    pub fn position(&self, position: &mut Vec<usize>) {
        position.clear();
        for frame in self.frames() {
            match frame {
                Frame::Gathering { .. } => position.clear(),
                Frame::List { items, next } => position.push(match next.checked_sub(1).map(|last| &items[last]) {
                    Some(Item::Included(order, _)) => *order,
                    _ => *next,
                }),
                Frame::Block(frame) => position.extend([frame.part as usize, frame.next]),
                Frame::Flush { next, .. } => position.push(*next),
            }
        }
    }

    /// The ids of the blocks that it is in, the outermost first, and whether it has left each one's body.
    pub fn written_blocks(&self) -> impl Iterator<Item = (u64, bool)> {
        self.frames().iter().filter_map(|frame| match frame {
            Frame::Block(frame) => Some((frame.block.id?, frame.part != Part::Body)),
            _ => None,
        })
    }

    pub fn is_in_handlers(&self) -> bool {
        self.frames().iter().any(|frame| matches!(frame, Frame::Flush { .. }))
    }

    pub fn is_in_rescue(&self) -> bool {
        self.frames().iter().any(|frame| matches!(frame, Frame::Block(frame) if frame.part == Part::Rescue))
    }

    /// Whether a failure here leads to a `rescue`.
    pub fn would_be_rescued(&self) -> bool {
        self.frames().iter().any(Frame::would_rescue)
    }

    /// Whether the recap counts a failure here as rescued. For a handler, Ansible misjudges the top-level block: 2.18
    /// overlooks its `rescue`, and later versions count one that is already used.
    pub fn counts_as_rescued(&self, overlooks_top_level: bool) -> bool {
        match self.frames() {
            [_, Frame::Block(top), inner @ ..] if self.is_in_handlers() => {
                !overlooks_top_level && !top.block.rescue.is_empty() || inner.iter().any(Frame::would_rescue)
            }
            _ => self.would_be_rescued(),
        }
    }

    fn frames(&self) -> &[Frame<T>] {
        match self {
            Self::Running(stack) | Self::Unreachable(stack) => &stack.frames,
            Self::Ended | Self::Failed => &[],
        }
    }
}

/// A failure has left the play's last block, and the host with it.
struct Unrescued;

impl<T> Frame<T> {
    fn would_rescue(&self) -> bool {
        matches!(self, Self::Block(frame) if frame.part == Part::Body && !frame.block.rescue.is_empty())
    }
}

impl<T> BlockFrame<T> {
    fn enter(&mut self, part: Part) {
        (self.part, self.next) = (part, 0);
    }

    fn items(&self) -> &[Item<T>] {
        match self.part {
            Part::Body => &self.block.body,
            Part::Rescue => &self.block.rescue,
            Part::Always => &self.block.always,
            Part::Over => &[],
        }
    }
}

impl<T: Clone> Stack<T> {
    fn blocks_mut(&mut self) -> impl Iterator<Item = &mut BlockFrame<T>> {
        self.frames.iter_mut().filter_map(|frame| if let Frame::Block(frame) = frame { Some(frame) } else { None })
    }

    /// Moves the innermost block on to the part that follows a failure.
    fn fail(&mut self) -> Result<(), Unrescued> {
        loop {
            let depth = self.frames.len();
            match self.frames.last_mut() {
                None | Some(Frame::Gathering { .. }) => return Err(Unrescued),
                Some(Frame::List { .. }) => {}
                Some(Frame::Flush { next, included, .. }) => self.next_handler = *next + *included,
                Some(Frame::Block(frame)) if frame.part == Part::Over => return Ok(()),
                Some(Frame::Block(frame)) => {
                    frame.has_failed = true;
                    frame.enter(match frame.part {
                        Part::Body if !frame.block.rescue.is_empty() => Part::Rescue,
                        Part::Body | Part::Rescue if !frame.block.always.is_empty() => Part::Always,
                        _ if depth == TOP_LEVEL => return Err(Unrescued),
                        _ => Part::Over,
                    });
                    return Ok(());
                }
            }
            self.frames.pop();
        }
    }

    /// Whether a host that is ended here keeps a failure. Ansible looks only at the top-level block, and not at all
    /// from within a `rescue`. We also count a failure that has nothing left to run, which it loses.
    fn ends_failed(&self) -> bool {
        let mut blocks = self.frames.iter().filter_map(|it| if let Frame::Block(it) = it { Some(it) } else { None });
        let (Some(top), Some(innermost)) = (blocks.clone().next(), blocks.clone().next_back()) else { return false };
        let has_nothing_left = |frame: &BlockFrame<T>| match frame.part {
            Part::Body => frame.block.rescue.is_empty() && frame.block.always.is_empty(),
            Part::Rescue => frame.block.always.is_empty(),
            Part::Always | Part::Over => true,
        };
        top.has_failed && innermost.part != Part::Rescue
            || innermost.part == Part::Over && innermost.has_failed && blocks.all(has_nothing_left)
    }

    fn advance(&mut self, context: &impl RunContext<T>, passed: &mut Vec<Boundary>) -> Result<Option<T>, Unrescued> {
        loop {
            let item = match self.frames.last_mut() {
                None => return Ok(None),
                Some(Frame::Gathering { is_started }) => {
                    match (!std::mem::replace(is_started, true)).then(|| context.gathering()).flatten() {
                        None => None,
                        gathering => return Ok(gathering),
                    }
                }
                Some(Frame::Flush { next, is_in_handler: is_in_handler @ true, .. }) => {
                    *is_in_handler = false;
                    passed.push(Boundary::HandlerEnded { index: *next - 1 });
                    continue;
                }
                Some(Frame::Flush { next, is_in_handler, .. }) => match context.notified_from(*next) {
                    Some((index, handler)) => {
                        (*next, *is_in_handler) = (index + 1, true);
                        return Ok(Some(handler));
                    }
                    None => {
                        self.next_handler = 0;
                        None
                    }
                },
                Some(Frame::List { items, next }) => items.get(*next).inspect(|_| *next += 1),
                Some(Frame::Block(frame)) if frame.next < frame.items().len() => {
                    frame.next += 1;
                    frame.items().get(frame.next - 1)
                }
                Some(Frame::Block(frame)) if matches!(frame.part, Part::Body | Part::Rescue) => {
                    if frame.part == Part::Rescue {
                        frame.has_failed = false;
                        passed.extend(frame.block.id.map(|block| Boundary::Rescued { block }));
                    }
                    frame.enter(Part::Always);
                    continue;
                }
                Some(Frame::Block(frame)) if frame.has_failed => {
                    self.frames.pop();
                    self.fail()?;
                    continue;
                }
                Some(Frame::Block(_)) => None,
            };
            let entered = match item {
                None => {
                    self.frames.pop();
                    continue;
                }
                Some(Item::Instruction(instruction)) if context.skips(instruction) => continue,
                Some(Item::Instruction(instruction)) => {
                    let instruction = instruction.clone();
                    for frame in &mut self.frames {
                        if let Frame::Flush { included, .. } = frame {
                            *included += 1;
                        }
                    }
                    return Ok(Some(instruction));
                }
                Some(Item::Included(_, items)) => Frame::List { items: items.clone(), next: 0 },
                Some(Item::Block(block)) => {
                    Frame::Block(BlockFrame { block: block.clone(), part: Part::Body, next: 0, has_failed: false })
                }
            };
            self.frames.push(entered);
        }
    }
}
