//! Every kind of source, and servers as they really behave.

#[cfg(feature = "cloud")]
pub mod minio;
