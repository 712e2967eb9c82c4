//! Publishing and managing datasets.
