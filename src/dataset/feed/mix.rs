//! A mix: a feed of endless feeds that take turns by weight.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use futures::future::try_join_all;

use super::Feed;
use crate::base::{Error, Result};
use crate::dataset::chunk::{LARGEST_BATCH, batch_too_large};
use crate::dataset::{Dataset, ids};
use crate::order::{Lanes, Mix, Order};

pub struct MixFeed {
    mix: Mix,
    feeds: Vec<(String, Arc<dyn Feed>)>,
    ids: bool,
}

impl MixFeed {
    /// Takes each dataset with its name and weight.
    pub fn new(
        datasets: Vec<(String, Arc<dyn Dataset>, u64)>,
        order: Order,
        ids: bool,
    ) -> Result<Self> {
        let weights: Vec<u64> = datasets.iter().map(|(.., weight)| *weight).collect();
        let feeds = datasets.into_iter().map(|(name, dataset, _)| {
            let feed = dataset.feed(Order { epochs: None, ..order }, ids)?;
            match feed.is_repeatable() {
                true => Ok((name, feed)),
                false => Err(Error::invalid(format!("mix: `{name}` has no fixed order to mix by"))),
            }
        });
        Ok(Self { mix: Mix::new(&weights, order.lanes), feeds: feeds.collect::<Result<_>>()?, ids })
    }

    /// The dataset of each position, and each dataset's own positions, which are known to exist.
    async fn split(&self, positions: &[u64]) -> Result<(Vec<usize>, Vec<Vec<u64>>)> {
        let (mut turns, mut own) = (Vec::new(), vec![Vec::new(); self.feeds.len()]);
        for (dataset, position) in positions.iter().map(|&position| self.mix.at(position)) {
            turns.push(dataset);
            own[dataset].push(position);
        }
        let checks = self.feeds.iter().zip(&own).map(async |((name, feed), own)| {
            let (Some(&first), Some(&last)) = (own.iter().min(), own.iter().max()) else {
                return Ok(());
            };
            match feed.end_within(first..last + 1).await? > last {
                true => Ok(()),
                false => Err(Error::failed(format!("mix: `{name}` has no records; leave it out"))),
            }
        });
        try_join_all(checks).await?;
        Ok((turns, own))
    }
}

#[async_trait]
impl Feed for MixFeed {
    async fn end_within(&self, span: Range<u64>) -> Result<u64> {
        Ok(span.end)
    }

    async fn len(&self) -> Result<Option<u64>> {
        Ok(None)
    }

    async fn lanes(&self) -> Result<Lanes> {
        Ok(self.mix.lanes())
    }

    async fn read(&self, positions: &[u64]) -> Result<Vec<u8>> {
        let (turns, own) = self.split(positions).await?;
        let reads =
            self.feeds.iter().zip(&own).map(async |((_, feed), own)| match own.is_empty() {
                true => Ok(Vec::new()),
                false => feed.read(own).await,
            });
        let batches = try_join_all(reads).await?;
        let size: usize = batches.iter().map(Vec::len).sum();
        if size as u64 > LARGEST_BATCH {
            return Err(batch_too_large());
        }
        let key =
            |(name, _): &(String, _)| format!(r#""_dataset":{}"#, serde_json::Value::from(&**name));
        let keys: Vec<String> = self.feeds.iter().filter(|_| self.ids).map(key).collect();
        let mut records: Vec<_> = batches.iter().map(|batch| ids::lines(batch)).collect();
        let mut out = Vec::with_capacity(size);
        for dataset in turns {
            let record = records[dataset]
                .next()
                .ok_or_else(|| Error::failed("a feed gave too few records"))?;
            match keys.get(dataset) {
                Some(key) => ids::append_with_keys(&mut out, record, key),
                None => out.extend_from_slice(record),
            }
        }
        Ok(out)
    }

    async fn advance(&self, positions: &[u64]) -> Result<()> {
        let (_, own) = self.split(positions).await?;
        let feeds = self.feeds.iter().zip(&own).filter(|(_, own)| !own.is_empty());
        try_join_all(feeds.map(|((_, feed), own)| feed.advance(own))).await.map(drop)
    }

    fn rest(&self) {
        self.feeds.iter().for_each(|(_, feed)| feed.rest());
    }
}
