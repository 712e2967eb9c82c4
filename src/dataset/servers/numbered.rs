//! `shuffle=global` and `shuffle=none` over data servers: a request for each record, and in return
//! an order that can be shared among ranks and resumed.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;

use super::Servers;
use crate::base::Result;
use crate::dataset::{Dataset, Feed};
use crate::order::Order;

pub(super) struct NumberedFeed {
    pub servers: Arc<Servers>,
    pub order: Order,
}

#[async_trait]
impl Feed for NumberedFeed {
    async fn end_within(&self, span: Range<u64>) -> Result<u64> {
        Ok(self.order.clamp(self.servers.records, span.end))
    }

    async fn len(&self) -> Result<Option<u64>> {
        Ok(self.order.len(self.servers.records))
    }

    async fn read(&self, positions: &[u64]) -> Result<Vec<u8>> {
        let number = |&position| self.order.record(self.servers.records, position);
        let numbers: Vec<u64> = positions.iter().map(number).collect();
        self.servers.records(&numbers).await
    }
}
