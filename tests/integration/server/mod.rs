//! The data server, both ways.
