//! A run of a server's records. Only fetching them tells their size, so they are held in memory.

use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;

use super::protocol::MOST_IN_BATCH;
use crate::base::{Error, Result};
use crate::dataset::{Dataset, Extent};

pub struct Fetched {
    lines: Bytes,
    /// Where each line begins, and then where the last ends.
    offsets: Vec<u64>,
}

impl Fetched {
    pub async fn new(dataset: &dyn Dataset, records: Range<u64>) -> Result<Self> {
        if records.end - records.start > MOST_IN_BATCH {
            return Err(Error::invalid(format!(
                "a data server is asked for each record, so a range may have {MOST_IN_BATCH}; read \
                 several ranges, or a session"
            )));
        }
        let lines = dataset.records(&records.collect::<Vec<_>>()).await?;
        let ends = memchr::memchr_iter(b'\n', &lines).map(|end| end as u64 + 1);
        Ok(Self { offsets: std::iter::once(0).chain(ends).collect(), lines: lines.into() })
    }
}

#[async_trait]
impl Extent for Fetched {
    fn size(&self) -> u64 {
        self.lines.len() as u64
    }

    async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        Ok(self.lines.slice(range.start as usize..range.end as usize))
    }

    async fn offsets(&self, records: Range<u64>) -> Result<Vec<u64>> {
        Ok(self.offsets[records.start as usize..records.end as usize].to_vec())
    }
}
