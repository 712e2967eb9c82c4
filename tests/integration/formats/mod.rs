//! Data as it is saved.
