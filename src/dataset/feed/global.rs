//! `shuffle=global`: each epoch is a uniform permutation of all records.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt};

use super::Feed;
use crate::base::task::{self, BULK_REQUESTS, Budget};
use crate::base::{Error, Result};
use crate::dataset::chunk::{LARGEST_BATCH, batch_too_large, gather};
use crate::dataset::scan::Spot;
use crate::dataset::{Dataset, Sharded};
use crate::order::Order;

pub struct GlobalFeed {
    dataset: Arc<Sharded>,
    order: Order,
    ids: bool,
}

impl GlobalFeed {
    pub fn new(dataset: Arc<Sharded>, order: Order, ids: bool) -> Self {
        Self { dataset, order, ids }
    }

    /// Reads records one by one. Where the dataset cannot stay in the cache, a whole chunk would
    /// be evicted before its next record is wanted, so only the line is fetched.
    async fn fetch(&self, spots: Vec<Spot>) -> Result<Vec<u8>> {
        let (budget, whole_chunks) = (Budget::new(), self.dataset.fits_in_cache());
        let records = futures::stream::iter(spots).map(|spot| {
            let (dataset, budget) = (self.dataset.clone(), budget.clone());
            task::spawn(async move {
                let _slot = budget.slot().await;
                dataset.read(spot, whole_chunks).await
            })
        });
        let append = |mut batch: Vec<u8>, record: Vec<u8>| async move {
            batch.extend(record);
            if batch.len() as u64 > LARGEST_BATCH { Err(batch_too_large()) } else { Ok(batch) }
        };
        records.buffered(BULK_REQUESTS).try_fold(Vec::new(), append).await
    }
}

#[async_trait]
impl Feed for GlobalFeed {
    async fn end_within(&self, span: Range<u64>) -> Result<u64> {
        Ok(self.order.clamp(self.dataset.count().await?, span.end))
    }

    async fn len(&self) -> Result<Option<u64>> {
        Ok(self.order.len(self.dataset.count().await?))
    }

    async fn read(&self, positions: &[u64]) -> Result<Vec<u8>> {
        let records = self.dataset.count().await?;
        let (mut spots, mut picks) = (Vec::new(), Some(Vec::new()));
        for &position in positions {
            let number = self.order.record(records, position);
            let spot = self
                .dataset
                .locate(number)
                .await?
                .map_err(|_| Error::failed("a counted record is missing"))?;
            if let Some(at_hand) = &mut picks {
                match self.dataset.chunk_at_hand(spot)? {
                    Some(chunk) => at_hand.push((chunk, spot.nth)),
                    None => picks = None,
                }
            }
            spots.push(spot);
        }
        let batch = match picks {
            Some(picks) => gather(picks).await?,
            None => self.fetch(spots.clone()).await?,
        };
        Ok(if self.ids { self.dataset.with_ids(&batch, &spots) } else { batch })
    }
}
