//! Validating every record.
