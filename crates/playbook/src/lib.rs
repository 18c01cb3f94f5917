//! Plays, roles and tasks as loaded: immutable, with their positions, and with inherited keywords worked out.
//!
//! A [`Loading`] reads a [`Playbook`], or what a dynamic include names, from a [`Project`]. Each [`Play`] is a tree of
//! [`Node`]s: blocks, roles and tasks. Imports are already resolved in it. A [`Task`] holds its own keywords, and a
//! [`Context`] with all that its play, roles and blocks hand down.

mod arguments;
mod context;
mod include_paths;
mod keywords;
mod load;
mod model;
mod plays;
mod roles;
mod splitter;
mod tasks;

pub use context::{Context, combine, is_identifier};
pub use keywords::{Keyword, is_task_keyword, keyword_names};
pub use load::{LoadError, LoadFailure, Loading, Project, Renderer, Settings};
pub use model::{Block, HandlerGroup, Loop, Node, Play, PlayHead, Playbook, Prompt, RoleBody, Task, walk_tasks};
pub use roles::{Role, RoleDefinition};
pub use splitter::{parse_pairs, split_words};
