//! Serving what is cached when its source cannot be reached.
