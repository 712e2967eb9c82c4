//! Keeping a body that can only be read from its beginning.
