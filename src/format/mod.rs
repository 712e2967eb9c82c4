//! From a shard's bytes to chunks of JSON Lines.
//!
//! Plain JSON Lines is split where it lies ([`lines`]). Every other shard goes through a
//! [`Format`], whose [`Decoder`] gives one chunk after another.

mod input;
mod jsonl;
pub mod lines;
mod reading;
mod select;

use crate::base::Result;
pub use input::Input;
pub use reading::Reading;
pub use select::{Selected, select};

/// How many of a shard's first bytes [`is_plain`] looks at.
pub const HEAD: u64 = 512;

/// A way of storing records. All of its methods may block.
pub trait Format: Send + Sync {
    /// What `info.json` calls it.
    fn name(&self) -> &'static str;

    /// For a format that knows its rows without decoding them: the rows of each chunk of each row
    /// group. There is at least one chunk, and a decoder can start at any.
    fn outline(&self, _input: Input, _reading: &Reading) -> Result<Option<Vec<Vec<u32>>>> {
        Ok(None)
    }

    fn has_outline(&self) -> bool {
        false
    }

    /// A decoder whose first chunk is number `chunk`. That is 0, or any chunk of an outline, or
    /// one that came with the seek point given here.
    fn open(
        &self,
        input: Input,
        reading: &Reading,
        chunk: u32,
        seek: Option<&[u8]>,
    ) -> Result<Box<dyn Decoder>>;
}

pub trait Decoder: Send {
    /// The next chunk. Every shard has one at least, and this is not called after the last.
    fn next(&mut self) -> Result<Decoded>;
}

pub struct Decoded {
    /// One record a line, under the rules of [`lines`].
    pub lines: Vec<u8>,
    pub is_last: bool,
    /// What [`Format::open`] needs to start at this chunk, where that is worth keeping.
    pub seek: Option<Vec<u8>>,
}

/// Whether a shard that is named as plain JSON Lines and begins with `head` really is that.
pub fn is_plain(head: &[u8]) -> Result<bool> {
    Ok(!head.starts_with(b"\xff\xfe") && !head.starts_with(b"\xfe\xff"))
}
