//! The offset index, in two levels: [`Counts`] say how many records each chunk of a shard has,
//! and a [`Table`] says where each record of one chunk is. `docs/on-disk.md` has their bytes.

mod counts;
pub mod published;
mod table;

pub use counts::{Count, Counts, Layout};
pub use table::{Line, Table, TableBuilder};
