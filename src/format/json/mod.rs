//! JSON that must be read from its beginning: lines, an array, or objects over several lines. The
//! content decides which, not the name.

mod scan;
mod shape;
mod values;

use super::content::{Content, damaged_seek};
use super::names::{FormatName, is_named_lines};
use super::{Decoded, Decoder, Format, Input, Reading};
use crate::base::Result;
pub use shape::{Shape, shape};
use values::{Place, Values};

/// How far a first line is followed to see what comes after it. A longer one that opens an array
/// is taken for the whole of one, and refused if it is not. The order depends on these.
const LOOKS: [usize; 3] = [16 << 10, 256 << 10, 8 << 20];
/// How much is searched for a key that holds the rows.
const ADVICE_LOOK: usize = 256 << 10;

pub struct Json;

fn shape_of(content: &mut Content, reading: &Reading) -> Result<Shape> {
    for len in LOOKS {
        let head = content.look(len)?;
        match shape(head) {
            Shape::Unsure if head.len() == len => {}
            Shape::Unsure => break,
            shape => return Ok(shape),
        }
    }
    let is_list = content.buffered().trim_ascii_start().starts_with(b"[");
    let is_forced = reading.format == Some(FormatName::Jsonl);
    Ok(if is_list && !is_forced { Shape::List } else { Shape::Lines })
}

impl Format for Json {
    fn name(&self) -> &'static str {
        "jsonl"
    }

    fn advice(&self, input: Input, reading: &Reading) -> Result<Option<String>> {
        if reading.field.is_some() || is_named_lines(&input.path) {
            return Ok(None);
        }
        let mut content = Content::open(&input, reading)?;
        Ok(shape::rows_key(content.look(ADVICE_LOOK)?).map(|key| {
            format!(
                "it is one object, and so one record; if the records are in its `{key}`, give \
                 --field {key}"
            )
        }))
    }

    fn open(
        &self,
        input: Input,
        reading: &Reading,
        _: u32,
        seek: Option<&[u8]>,
    ) -> Result<Box<dyn Decoder>> {
        let (content, place) = match seek.map(|seek| Content::resume(&input, seek)).transpose()? {
            Some((content, [])) => (content, None),
            Some((content, &[place])) => (content, Some(Place::numbered(place)?)),
            Some(_) => return Err(damaged_seek()),
            None => {
                let mut content = Content::open(&input, reading)?;
                let place = match shape_of(&mut content, reading)? {
                    _ if reading.field.is_some() => Some(Place::Outside),
                    Shape::List => Some(Place::BeforeList),
                    Shape::Objects => Some(Place::Outside),
                    Shape::Lines | Shape::Unsure => None,
                };
                (content, place)
            }
        };
        Ok(match place {
            Some(place) => Box::new(Values::new(content, place, reading.field.clone())),
            None => Box::new(Lines(content)),
        })
    }
}

struct Lines(Content);

impl Decoder for Lines {
    fn next(&mut self) -> Result<Decoded> {
        let (seek, lines) = (self.0.seek_point(Vec::new), self.0.take_lines()?);
        Ok(Decoded { lines, is_last: self.0.has_ended()?, seek, ..Decoded::default() })
    }
}
