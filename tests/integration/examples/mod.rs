//! The examples, and the tools that users read a mount with.
