//! The tree over HTTP.
