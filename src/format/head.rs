//! What a shard's first bytes say that it really is.

use super::json::{Shape, shape};
use super::lines::BOM;
use crate::base::{Error, Result};
use crate::cache::archive::unpack::Codec;

/// Whether a shard that is named as plain JSON Lines and begins with `head` really is that.
pub fn is_plain(head: &[u8]) -> Result<bool> {
    if Codec::of(head).is_some()
        || encoding_rs::Encoding::for_bom(head).is_some_and(|bom| bom.1 == 2)
    {
        return Ok(false);
    }
    let head = head.strip_prefix(BOM).unwrap_or(head);
    refuse_stand_ins(head)?;
    refuse_binary(head)?;
    Ok(shape(head) == Shape::Lines)
}

/// Refuses what gets saved in place of data when a download goes wrong.
pub fn refuse_stand_ins(head: &[u8]) -> Result<()> {
    let head = head.trim_ascii_start();
    let begins = |start: &str| {
        head.get(..start.len()).is_some_and(|head| head.eq_ignore_ascii_case(start.as_bytes()))
    };
    let problem = if begins("version https://git-lfs") {
        "this is a Git LFS pointer, not the data; run `git lfs pull`, or use the file's download URL"
    } else if begins("/annex/objects/") {
        "this is a git-annex pointer, not the data; run `git annex get`"
    } else if ["<!doctype html", "<html", "<head>", "<?xml", "<error>"].into_iter().any(begins) {
        "this is a web page, not data; the download may have needed a login or a direct link"
    } else {
        return Ok(());
    };
    Err(Error::failed(problem))
}

/// Refuses what is not text.
pub fn refuse_binary(head: &[u8]) -> Result<()> {
    let head = &head[..head.len().min(super::HEAD as usize)];
    let problem = match head {
        [b'P', b'A', b'R', b'1', 0x15, ..] => "this is Parquet; give --format parquet",
        [b'P', b'K', 3, 4, ..] => {
            "this is a zip or a spreadsheet; name a zip .zip, and save a spreadsheet as CSV"
        }
        _ if head.get(257..262) == Some(b"ustar") && head.contains(&0) => {
            "this is a tar; name it .tar and give it as the source"
        }
        _ if Codec::of(head).is_some() => "this is compressed twice; unpack it once",
        [b'{', b'"', ..] => return Ok(()),
        _ if head.contains(&0) => {
            "this is not UTF-8 text, gzip, zstd, bzip2 or xz; if it is UTF-16 with no byte-order \
             mark, give --encoding utf-16le or utf-16be"
        }
        _ => return Ok(()),
    };
    Err(Error::failed(problem))
}
