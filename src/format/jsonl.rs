//! JSON Lines that must be read from its beginning.

use std::io::{BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::lines::{LONGEST_RECORD, too_long};
use super::{Decoded, Decoder, Format, Input, Reading};
use crate::base::Result;
use crate::base::units::MIB;

pub struct JsonLines;

impl Format for JsonLines {
    fn name(&self) -> &'static str {
        "jsonl"
    }

    fn open(
        &self,
        input: Input,
        _: &Reading,
        _: u32,
        _: Option<&[u8]>,
    ) -> Result<Box<dyn Decoder>> {
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
        Ok(Box::new(Lines { text: BufReader::new(Box::new(text)), offset: 0 }))
    }
}

struct Lines {
    text: BufReader<Box<dyn Read + Send>>,
    offset: u64,
}

impl Decoder for Lines {
    fn next(&mut self) -> Result<Decoded> {
        let mut lines = Vec::new();
        self.text.by_ref().take(MIB - 1).read_to_end(&mut lines)?;
        let run_on = self.text.by_ref().take(LONGEST_RECORD + 2).read_until(b'\n', &mut lines)?;
        if run_on as u64 > LONGEST_RECORD + 1 {
            return Err(too_long(format_args!("at byte {}", self.offset + MIB)));
        }
        self.offset += lines.len() as u64;
        Ok(Decoded { lines, is_last: self.text.fill_buf()?.is_empty(), seek: None })
    }
}
