//! Parquet, read by range. The footer gives every chunk's count, and a decoder can start at any.

mod footer;
mod pages;
mod types;

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_json::writer::make_encoder;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder, RowSelectionPolicy,
};
use parquet::file::metadata::ColumnChunkMetaData;

use super::content::CHUNK;
use super::lines::check_rendered;
use super::names::partitions;
use super::{Decoded, Decoder, Format, Input, Reading, escape};
use crate::base::{Error, Result};
use crate::cache::CachedObject;
use footer::{Footer, Group};
use pages::Pages;

/// A tebibyte. Sizes in a damaged footer must not overflow a sum.
const LARGEST_ESTIMATE: f64 = (1u64 << 40) as f64;

pub struct Parquet;

fn damaged(error: impl std::fmt::Display) -> Error {
    Error::failed(format!("cannot be read as Parquet ({error}); if it is damaged, upload it again"))
}

impl Format for Parquet {
    fn name(&self) -> &'static str {
        "parquet"
    }

    fn has_outline(&self) -> bool {
        true
    }

    fn outline(&self, input: Input, _: &Reading) -> Result<Option<Vec<Vec<u32>>>> {
        let footer = Footer::of(&input.object)?;
        let rows =
            |group: &Group| (0..group.chunks()).map(|nth| group.rows_of(nth) as u32).collect();
        let outline: Vec<Vec<u32>> = footer.groups.iter().map(rows).collect();
        Ok(Some(if outline.is_empty() { vec![vec![0]] } else { outline }))
    }

    fn open(
        &self,
        input: Input,
        reading: &Reading,
        chunk: u32,
        _: Option<&[u8]>,
    ) -> Result<Box<dyn Decoder>> {
        let footer = Footer::of(&input.object)?;
        let (mut group, mut chunk) = (0, u64::from(chunk));
        while let Some(passed) = footer.groups.get(group).filter(|group| group.chunks() <= chunk) {
            (group, chunk) = (group + 1, chunk - passed.chunks());
        }
        let columns = Columns::choose(&footer, &input.path, reading)?;
        Ok(Box::new(Rows { object: input.object, footer, columns, group, chunk, reader: None }))
    }
}

/// What a record is made of.
struct Columns {
    mask: ProjectionMask,
    /// For each key, the text to write, and then the column of a batch if its value is in one.
    keys: Vec<(Vec<u8>, Option<usize>)>,
}

impl Columns {
    fn choose(footer: &Footer, path: &str, reading: &Reading) -> Result<Self> {
        let fields = footer.metadata.schema().fields();
        let mut names: Vec<String> = fields.iter().map(|field| field.name().clone()).collect();
        let mut constants = Vec::new();
        for (name, value) in partitions(path) {
            if !names.contains(&name) {
                names.push(name);
                constants.push(serde_json::Value::from(value).to_string());
            }
        }
        let chosen = reading.choose_columns(&names)?;
        let stored: Vec<usize> = (0..fields.len()).filter(|at| chosen.contains(at)).collect();
        let keys = chosen.iter().enumerate().map(|(nth, &column)| {
            let mut text = escape::key(nth, &names[column]);
            if let Some(constant) = column.checked_sub(fields.len()) {
                text.extend_from_slice(constants[constant].as_bytes());
            }
            (text, stored.binary_search(&column).ok())
        });
        let keys = keys.collect();
        Ok(Self { mask: ProjectionMask::roots(footer.metadata.parquet_schema(), stored), keys })
    }

    /// `first_row` counts within row group `group`.
    fn write(&self, batch: &RecordBatch, group: usize, first_row: u64) -> Result<Vec<u8>> {
        let (options, mut out) = (types::options(), Vec::with_capacity(CHUNK as usize * 3 / 2));
        let columns = batch.schema_ref().fields().iter().zip(batch.columns());
        let encoders = columns.map(|(field, array)| {
            make_encoder(field, array, &options).map_err(|error| {
                let name = field.name();
                Error::failed(format!("column `{name}`: {error}; leave it out with --columns"))
            })
        });
        let mut encoders = encoders.collect::<Result<Vec<_>>>()?;
        for row in 0..batch.num_rows() {
            let start = out.len();
            out.push(b'{');
            for (text, column) in &self.keys {
                out.extend_from_slice(text);
                if let Some(column) = *column {
                    types::write(&mut encoders[column], row, &mut out);
                }
            }
            out.extend_from_slice(b"}\n");
            let row = first_row + row as u64;
            check_rendered(&out, start, format_args!("at row {row} of row group {group}"))?;
        }
        Ok(out)
    }
}

struct Rows {
    object: Arc<CachedObject>,
    footer: Arc<Footer>,
    columns: Columns,
    /// Where the next chunk is: its place among the footer's groups, and within that group.
    group: usize,
    chunk: u64,
    reader: Option<(ParquetRecordBatchReader, Pages)>,
}

impl Rows {
    fn chosen(&self, group: Group) -> impl Iterator<Item = &ColumnChunkMetaData> {
        let columns = self.footer.metadata.metadata().row_group(group.number).columns().iter();
        let is_chosen = |&(leaf, _): &(usize, _)| self.columns.mask.leaf_included(leaf);
        columns.enumerate().filter(is_chosen).map(|(_, column)| column)
    }

    fn open_group(&self, group: Group) -> Result<(ParquetRecordBatchReader, Pages)> {
        let ranges = self.chosen(group).map(|column| {
            let start = column.dictionary_page_offset().unwrap_or(column.data_page_offset());
            let (start, len) =
                (u64::try_from(start).ok()?, u64::try_from(column.compressed_size()).ok()?);
            Some(start..start + len).filter(|range| range.end <= self.object.size())
        });
        let ranges = ranges.collect::<Option<_>>();
        let ranges = ranges.ok_or_else(|| damaged("a column lies outside the file"))?;
        let pages = Pages::new(self.object.clone(), ranges, self.chunk == 0)?;
        let metadata = match self.chunk {
            0 => self.footer.metadata.clone(),
            _ => self.footer.with_page_index(group.number, &pages)?,
        };
        let mut builder =
            ParquetRecordBatchReaderBuilder::new_with_metadata(pages.clone(), metadata)
                .with_row_groups(vec![group.number])
                .with_projection(self.columns.mask.clone())
                .with_row_selection_policy(RowSelectionPolicy::Selectors)
                .with_batch_size(group.chunk_rows as usize);
        if self.chunk > 0 {
            builder = builder.with_offset((self.chunk * group.chunk_rows) as usize);
        }
        Ok((builder.build().map_err(|error| pages.explain(error))?, pages))
    }
}

impl Decoder for Rows {
    fn next(&mut self) -> Result<Decoded> {
        let Some(&group) = self.footer.groups.get(self.group) else {
            return Ok(Decoded { is_last: true, ..Decoded::default() });
        };
        let (mut reader, pages) = self.reader.take().map_or_else(|| self.open_group(group), Ok)?;
        let batch = reader.next().transpose().map_err(|error| pages.explain(error))?;
        let batch = batch.filter(|batch| batch.num_rows() as u64 == group.rows_of(self.chunk));
        let batch = batch.ok_or_else(|| damaged("its footer miscounts a row group's rows"))?;
        let lines = self.columns.write(&batch, group.number, self.chunk * group.chunk_rows)?;
        self.chunk += 1;
        if self.chunk == group.chunks() {
            (self.group, self.chunk) = (self.group + 1, 0);
        } else {
            self.reader = Some((reader, pages));
        }
        Ok(Decoded { lines, is_last: self.group == self.footer.groups.len(), ..Decoded::default() })
    }

    fn spare_memory(&self) -> u64 {
        let Some((_, pages)) = &self.reader else { return 0 };
        // A column has a page and a dictionary unpacked, and neither is larger than any yet read.
        let unpacked = self.chosen(self.footer.groups[self.group]).map(|column| {
            let share = 2.0 * pages.largest() as f64 / column.compressed_size() as f64;
            share.min(1.0) * column.uncompressed_size() as f64
        });
        pages.held() + unpacked.sum::<f64>().min(LARGEST_ESTIMATE) as u64
    }
}
