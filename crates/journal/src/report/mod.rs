//! What `callsheet report` shows. The [`Timeline`] notes each result, the `Writer` stores them as `Rows`, and a
//! [`Report`] reads those back.

mod page;
mod rows;
mod timeline;
mod writer;

pub use page::Report;
pub(crate) use rows::{Cell, CellStatus, Detail, Rows, TaskRow};
pub use timeline::Timeline;
pub(crate) use writer::Writer;
