//! A Parquet file's footer, and the chunks that it cuts the rows into.

use std::sync::{Arc, LazyLock};

use arrow_schema::{DataType, FieldRef, Fields, Schema, TimeUnit};
use lru::LruCache;
use parking_lot::Mutex;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::Type;
use parquet::file::metadata::{
    ColumnChunkMask, PageIndexPolicy, ParquetMetaData, ParquetMetaDataOptions,
    ParquetMetaDataReader, ParquetStatisticsPolicy,
};

use super::damaged;
use super::pages::Pages;
use crate::base::units::MIB;
use crate::base::{Error, Result};
use crate::cache::archive::unpack::peek;
use crate::cache::{CachedObject, ObjectId};
use crate::format::content::CHUNK;
use crate::format::head::refuse_stand_ins;

/// One request for this much of the end gets most footers whole.
const TAIL: u64 = 64 << 10;
/// Rows that encode to almost nothing are still some 64 bytes each as JSON. The order depends on
/// this.
const MOST_ROWS: u64 = 16 << 10;
/// Parsed footers are kept up to this size in all, since each row group needs its own again.
const KEPT: usize = 64 * MIB as usize;

/// The footers, and their size.
type Kept = (LruCache<ObjectId, Arc<Footer>>, usize);
static FOOTERS: LazyLock<Mutex<Kept>> = LazyLock::new(|| Mutex::new((LruCache::unbounded(), 0)));

pub struct Footer {
    pub metadata: ArrowReaderMetadata,
    /// The row groups that have rows.
    pub groups: Vec<Group>,
    size: usize,
}

#[derive(Clone, Copy)]
pub struct Group {
    pub number: usize,
    pub rows: u64,
    /// In each of its chunks but the last. This is by all columns, whichever are read.
    pub chunk_rows: u64,
}

impl Group {
    pub fn chunks(&self) -> u64 {
        self.rows.div_ceil(self.chunk_rows)
    }

    pub fn rows_of(&self, chunk: u64) -> u64 {
        self.chunk_rows.min(self.rows - chunk * self.chunk_rows)
    }
}

fn parse(object: &Arc<CachedObject>) -> Result<ParquetMetaData> {
    let size = object.size();
    let tail = peek(object, size.saturating_sub(TAIL)..size)?;
    let len = match tail.last_chunk() {
        Some(&[a, b, c, d, b'P', b'A', b'R', b'1']) => u64::from(u32::from_le_bytes([a, b, c, d])),
        Some([.., b'P', b'A', b'R', b'E']) => {
            return Err(Error::failed("encrypted Parquet is not read; decrypt it first"));
        }
        _ => {
            let head = peek(object, 0..crate::format::HEAD)?;
            refuse_stand_ins(&head)?;
            return Err(Error::failed(match b"PAR1".starts_with(&head[..head.len().min(4)]) {
                true => "the Parquet footer is missing; the file is truncated, upload it again",
                false => "this is not Parquet; unpack it, or say what it is with --format",
            }));
        }
    };
    let start = size.checked_sub(len + 8).ok_or_else(|| damaged("its footer's length is wrong"))?;
    let bytes = match (tail.len() as u64).checked_sub(len + 8) {
        Some(at) => tail.slice(at as usize..tail.len() - 8),
        None => peek(object, start..size - 8)?,
    };
    let options =
        ParquetMetaDataOptions::new().with_column_stats_policy(ParquetStatisticsPolicy::SkipAll);
    ParquetMetaDataReader::decode_metadata_with_options(&bytes, Some(&options)).map_err(damaged)
}

/// `field` as it is best read. Strings are views of their pages, which saves a copy. INT96 is in
/// microseconds, since in nanoseconds the years past 2262 wrap around.
fn retype(field: &FieldRef, leaves: &mut dyn Iterator<Item = Type>) -> FieldRef {
    let mut inner = |field| retype(field, leaves);
    let data_type = match field.data_type() {
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(inner).collect()),
        DataType::List(item) => DataType::List(inner(item)),
        DataType::LargeList(item) => DataType::LargeList(inner(item)),
        DataType::ListView(item) => DataType::ListView(inner(item)),
        DataType::LargeListView(item) => DataType::LargeListView(inner(item)),
        DataType::FixedSizeList(item, len) => DataType::FixedSizeList(inner(item), *len),
        DataType::Map(entries, is_sorted) => DataType::Map(inner(entries), *is_sorted),
        leaf => match (leaf, leaves.next()) {
            (DataType::Timestamp(_, zone), Some(Type::INT96)) => {
                DataType::Timestamp(TimeUnit::Microsecond, zone.clone())
            }
            (DataType::Utf8 | DataType::LargeUtf8, _) => DataType::Utf8View,
            _ => leaf.clone(),
        },
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}

impl Footer {
    pub fn of(object: &Arc<CachedObject>) -> Result<Arc<Self>> {
        if let Some(footer) = FOOTERS.lock().0.get(&object.id) {
            return Ok(footer.clone());
        }
        let footer = Arc::new(Self::new(Arc::new(parse(object)?))?);
        let (footers, size) = &mut *FOOTERS.lock();
        *size += footer.size;
        *size -= footers.put(object.id, footer.clone()).map_or(0, |old| old.size);
        while *size > KEPT && footers.len() > 1 {
            *size -= footers.pop_lru().map_or(0, |(_, old)| old.size);
        }
        Ok(footer)
    }

    fn new(parsed: Arc<ParquetMetaData>) -> Result<Self> {
        /// 16 TiB. A footer that claims more is damaged, and must not fill the memory.
        const MOST_CHUNKS: u64 = 1 << 24;
        let mut groups = Vec::new();
        for (number, group) in parsed.row_groups().iter().enumerate() {
            let rows = u64::try_from(group.num_rows()).map_err(damaged)?;
            let sizes = group.columns().iter().map(|column| column.uncompressed_size().max(0));
            let bytes = sizes.fold(0, i64::saturating_add) as u64;
            let chunks = bytes.div_ceil(CHUNK).max(rows.div_ceil(MOST_ROWS)).max(1);
            groups.extend((rows > 0).then(|| Group {
                number,
                rows,
                chunk_rows: rows.div_ceil(chunks),
            }));
        }
        if groups.iter().map(Group::chunks).fold(0, u64::saturating_add) > MOST_CHUNKS {
            return Err(damaged("its footer claims too many rows"));
        }
        let plain = ArrowReaderMetadata::try_new(parsed.clone(), ArrowReaderOptions::new());
        let plain = plain.map_err(damaged)?;
        let mut leaves = plain.parquet_schema().columns().iter().map(|leaf| leaf.physical_type());
        let fields: Fields =
            plain.schema().fields().iter().map(|field| retype(field, &mut leaves)).collect();
        let size = parsed.memory_size();
        Ok(Self { metadata: with_schema(parsed, Arc::new(Schema::new(fields)))?, groups, size })
    }

    /// The metadata with a row group's page index, if the file has one.
    pub fn with_page_index(&self, group: usize, file: &Pages) -> Result<ArrowReaderMetadata> {
        let parsed = self.metadata.metadata();
        if parsed.row_group(group).columns().iter().any(|c| c.offset_index_offset().is_none()) {
            return Ok(self.metadata.clone());
        }
        let mut reader = ParquetMetaDataReader::new_with_metadata(parsed.as_ref().clone())
            .with_offset_index_policy(PageIndexPolicy::Optional)
            .with_offset_index_mask(ColumnChunkMask::row_groups([group]));
        reader.read_page_indexes(file).map_err(|error| file.explain(error))?;
        with_schema(Arc::new(reader.finish().map_err(damaged)?), self.metadata.schema().clone())
    }
}

fn with_schema(parsed: Arc<ParquetMetaData>, schema: Arc<Schema>) -> Result<ArrowReaderMetadata> {
    ArrowReaderMetadata::try_new(parsed, ArrowReaderOptions::new().with_schema(schema))
        .map_err(damaged)
}
