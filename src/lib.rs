//! recordfs mounts a dataset where it lies and shows it as files: one per record, one per
//! shuffled batch.
//!
//! The product is the `recordfs` program and the tree that it mounts, so this library exports
//! only the program's entry point. `docs/architecture.md` maps the folders; each uses only those
//! declared before it here.

#![deny(missing_docs)]

mod base;

mod source;

mod cache;

mod format;
mod index;

mod dataset;
mod order;

mod catalog;
mod session;

mod tree;

mod fuse;
#[cfg(feature = "server")]
mod server;

mod cli;

#[cfg(test)]
mod fuzz;

pub use cli::main;
