//! What every layer needs: errors, counters, units and task helpers.

pub mod caller;
mod error;
mod flight;
mod gate;
pub mod pace;
pub mod stats;
pub mod task;
pub mod units;

pub use error::{Context, Error, Kind, Result};
pub use flight::Flights;
