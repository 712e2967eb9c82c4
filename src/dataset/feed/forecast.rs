//! Telling the cache when a session will next read each part of its dataset.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::lane::Lane;
use super::window::Window;
use crate::cache::{BLOCK, Forecast, Key, ObjectId, Part};
use crate::dataset::Sharded;
use crate::index::Layout;
use crate::order::{Epoch, Strand};

pub struct Outlook {
    dataset: Arc<Sharded>,
    shards: OnceLock<HashMap<ObjectId, usize>>,
    position: Mutex<Option<Position>>,
}

struct Position {
    this: Arc<Epoch>,
    /// A session that ends with this epoch is most likely followed by one for the next.
    next: Arc<Epoch>,
    /// How far through this epoch the session is, from 0 to 1.
    now: f64,
    /// The lanes that it reads.
    lanes: Vec<u32>,
}

impl Outlook {
    pub fn new(dataset: Arc<Sharded>) -> Arc<Self> {
        let outlook =
            Arc::new(Self { dataset, shards: OnceLock::new(), position: Mutex::default() });
        outlook.dataset.cache.consult(Arc::downgrade(&outlook) as _);
        outlook
    }

    /// Notes that the session has come to `window`.
    pub fn reach(&self, lane: &Lane, window: &Window, next: Arc<Epoch>) {
        let times = window.chunks().filter_map(|(shard, chunk)| {
            let (strand, within) = self.strand(shard, Part::Table { reading: 0, chunk })?;
            Some(lane.epoch.when(strand, within)?.1)
        });
        let now = times.reduce(f64::min).unwrap_or(1.0);
        let mut position = self.position.lock();
        let mut lanes = position.take().map(|position| position.lanes).unwrap_or_default();
        if !lanes.contains(&lane.number) {
            lanes.push(lane.number);
        }
        *position = Some(Position { this: lane.epoch.clone(), next, now, lanes });
    }

    pub fn clear(&self) {
        *self.position.lock() = None;
    }

    /// The strand that a part of a shard belongs to, and how far into it the part lies.
    fn strand(&self, number: usize, part: Part) -> Option<(Strand, f64)> {
        let shard = &self.dataset.shards()[number];
        let known = shard.known();
        let (at, of) = match part {
            Part::Block(block) => (block, shard.object.size().div_ceil(BLOCK) as u32),
            Part::Table { chunk, .. }
            | Part::Tables { first: chunk, .. }
            | Part::Lines { chunk, .. } => (chunk, known.chunks().unwrap_or(known.own.len())),
            _ => return None,
        };
        let strand = |part| Strand { shard: number as u32, part };
        match shard.is_named_plain && known.layout() != Some(Layout::Decoded) {
            true => (at < shard.strands()).then(|| (strand(at), 0.5)),
            false => Some((strand(0), (f64::from(at) / f64::from(of.max(1))).min(1.0))),
        }
    }
}

impl Forecast for Outlook {
    fn next_use(&self, key: Key) -> Option<f64> {
        let position = self.position.lock();
        let Position { this, next, now, lanes } = position.as_ref()?;
        let ids = || self.dataset.shards().iter().map(|shard| shard.object.id).zip(0..).collect();
        let (strand, within) =
            self.strand(*self.shards.get_or_init(ids).get(&key.object)?, key.part)?;
        let when = |epoch: &Epoch| {
            epoch
                .when(strand, within)
                .filter(|(lane, _)| lanes.contains(lane))
                .map(|(_, time)| time)
        };
        // What neither epoch reads here is at least as far away as the end of the next.
        let time = when(this).filter(|time| time >= now).or(when(next).map(|time| time + 1.0));
        Some(time.unwrap_or(2.0) - now)
    }
}
