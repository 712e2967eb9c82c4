//! `shuffle=window` and `shuffle=none`: positions become places in lanes, and each lane in use
//! keeps its current window and the next one loaded.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::sync::{Arc, OnceLock, Weak};

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::Feed;
use super::forecast::Outlook;
use super::lane::Lane;
use super::window::Window;
use crate::base::task::blocking;
use crate::base::{Error, Flights, Result};
use crate::dataset::chunk::gather;
use crate::dataset::{Dataset, Sharded};
use crate::index::Layout;
use crate::order::{Epoch, Lanes, Order, Strand};

/// More than keep the download budget full.
const LANES_AT_ONCE: usize = 64;

/// An epoch's number and a lane of it.
type LaneId = (u64, u32);
/// The places that each lane is asked for.
type Spans = BTreeMap<LaneId, Range<u64>>;

pub struct WindowFeed {
    me: Weak<Self>,
    dataset: Arc<Sharded>,
    order: Order,
    ids: bool,
    /// The records in an epoch. With one lane, this is found by reaching the first epoch's end.
    records: OnceLock<u64>,
    epochs: Mutex<BTreeMap<u64, Arc<Epoch>>>,
    cutting: Flights<u64, Arc<Epoch>>,
    lanes: Mutex<BTreeMap<LaneId, InUse>>,
    outlook: Arc<Outlook>,
}

struct InUse {
    lane: Arc<Lane>,
    /// Where the reader in sequence is.
    front: Option<watch::Sender<Front>>,
    follower: Option<AbortOnDropHandle<()>>,
}

#[derive(Default)]
struct Front {
    place: u64,
    /// Where the follower has more to do. Waking it for each batch would cost as much as the batch.
    alarm: u64,
}

impl InUse {
    fn new(lane: Arc<Lane>) -> Self {
        Self { lane, front: None, follower: None }
    }
}

impl WindowFeed {
    pub fn new(dataset: Arc<Sharded>, order: Order, ids: bool) -> Arc<Self> {
        let (records, epochs, cutting, lanes) = Default::default();
        let outlook = Outlook::new(dataset.clone());
        Arc::new_cyclic(|me| Self {
            me: me.clone(),
            dataset,
            order,
            ids,
            records,
            epochs,
            cutting,
            lanes,
            outlook,
        })
    }

    /// Waits for every count, if the settings need them.
    async fn prepare(&self) -> Result<()> {
        if (self.order.lanes > 1 || self.ids) && self.records.get().is_none() {
            let records = self.dataset.count().await?;
            self.records.get_or_init(|| records);
        }
        Ok(())
    }

    async fn epoch(&self, number: u64) -> Result<Arc<Epoch>> {
        if let Some(epoch) = self.epochs.lock().get(&number) {
            return Ok(epoch.clone());
        }
        let (dataset, order) = (self.dataset.clone(), self.order);
        let cut = blocking(move || {
            let records = |strand: Strand| {
                let mut known = dataset.shards()[strand.shard as usize].known();
                match (known.layout(), strand.part) {
                    (Some(Layout::Plain), part) => {
                        known.count(part).map_or(0, |count| count.records.into())
                    }
                    (_, 0) => known.total().unwrap_or(0),
                    _ => 0,
                }
            };
            Ok(Arc::new(Epoch::new(order, number, dataset.strands.clone(), records)))
        });
        let epoch = self.cutting.join(number, cut).await?;
        Ok(self.epochs.lock().entry(number).or_insert(epoch).clone())
    }

    async fn lane(&self, id: LaneId) -> Result<Arc<Lane>> {
        if let Some(in_use) = self.lanes.lock().get(&id) {
            return Ok(in_use.lane.clone());
        }
        let lane = Lane::new(self.dataset.clone(), self.epoch(id.0).await?, id.1);
        Ok(self.lanes.lock().entry(id).or_insert_with(|| InUse::new(lane)).lane.clone())
    }

    fn lane_map(&self) -> Lanes {
        Lanes::new(self.order.lanes, self.order.epoch, self.records.get().copied().unwrap_or(0))
    }

    /// The lane and place of each position, and the places that each lane is asked for.
    fn places(&self, positions: &[u64]) -> (Vec<(LaneId, u64)>, Spans) {
        let (lanes, records) = (self.lane_map(), self.records.get().copied().unwrap_or(u64::MAX));
        let places = positions.iter().map(|&position| {
            let (epoch, place) = self.order.place(records, position);
            ((epoch, lanes.of(position)), place / lanes.count())
        });
        let (places, mut spans) = (places.collect::<Vec<_>>(), Spans::new());
        for run in places.chunk_by(|a, b| a.0 == b.0) {
            let span = spans.entry(run[0].0).or_insert(run[0].1..run[0].1);
            for (_, place) in run {
                *span = span.start.min(*place)..span.end.max(place + 1);
            }
        }
        (places, spans)
    }

    /// Loads the window at `place` and the one after it, which may be the next epoch's first.
    /// Returns where the former ends.
    async fn fetch_ahead(&self, id: LaneId, lane: &Arc<Lane>, place: u64) -> Result<u64> {
        let Some(window) = lane.cover(place..place + 1).await?.pop() else { return Ok(u64::MAX) };
        let (end, next_epoch) = (window.places.end, id.0.wrapping_add(1));
        self.outlook.reach(lane, &window, self.epoch(next_epoch).await?);
        window.load_all().await?;
        drop(window);
        let mut next = lane.cover(end..end + 1).await?;
        let epochs_done = next_epoch.wrapping_sub(self.order.epoch);
        if next.is_empty() && self.order.epochs.is_none_or(|epochs| epochs_done < epochs) {
            next = self.lane((next_epoch, id.1)).await?.cover(0..1).await?;
        }
        if let Some(window) = next.pop() {
            window.load_all().await?;
        }
        Ok(end)
    }
}

/// Keeps a lane's windows loaded ahead of its reader.
async fn follow(feed: Weak<WindowFeed>, id: LaneId, lane: Arc<Lane>, front: watch::Sender<Front>) {
    let mut moves = front.subscribe();
    while let Some(feed) = feed.upgrade() {
        let place = front.borrow().place;
        // A reader that needs what failed here tries again, and gets the error.
        let end = feed.fetch_ahead(id, &lane, place).await.unwrap_or(place + 1);
        drop(feed);
        front.send_modify(|front| front.alarm = end);
        moves.wait_for(|front| front.place >= end).await.ok();
    }
}

#[async_trait]
impl Feed for WindowFeed {
    async fn end_within(&self, span: Range<u64>) -> Result<u64> {
        self.prepare().await?;
        if self.records.get().is_none() {
            let lane = self.lane((self.order.epoch, 0)).await?;
            let Some(records) = lane.len_if_below(span.clone()).await? else { return Ok(span.end) };
            self.records.get_or_init(|| records);
        }
        Ok(self.order.clamp(self.records.get().copied().unwrap_or(0), span.end))
    }

    async fn len(&self) -> Result<Option<u64>> {
        let records = self.dataset.count().await?;
        Ok(self.order.len(*self.records.get_or_init(|| records)))
    }

    async fn lanes(&self) -> Result<Lanes> {
        self.prepare().await.map(|()| self.lane_map())
    }

    async fn read(&self, positions: &[u64]) -> Result<Vec<u8>> {
        let (places, spans) = self.places(positions);
        let covers = spans
            .into_iter()
            .map(async |(id, span)| Ok::<_, Error>((id, self.lane(id).await?.cover(span).await?)));
        let covers: Vec<_> =
            futures::stream::iter(covers).buffered(LANES_AT_ONCE).try_collect().await?;
        let missing = || Error::failed("a counted record is missing");
        let mut found = Vec::with_capacity(places.len());
        let mut unloaded: BTreeMap<(LaneId, u64), (&Arc<Window>, Vec<usize>)> = BTreeMap::new();
        while let rest @ &[(id, place), ..] = &places[found.len()..] {
            let windows = &covers[covers.partition_point(|(other, _)| *other < id)].1;
            let window = windows.get(windows.partition_point(|window| window.places.end <= place));
            let window = window.filter(|window| window.places.contains(&place));
            let window = window.ok_or_else(missing)?;
            let run =
                rest.iter().take_while(|(of, place)| *of == id && window.places.contains(place));
            for (slice, spot) in window.find(run.map(|(_, place)| *place)) {
                if window.chunk(slice).is_none() {
                    let key = (id, window.places.start);
                    unloaded.entry(key).or_insert((window, Vec::new())).1.push(slice);
                }
                found.push((window, slice, spot));
            }
        }
        let loads = unloaded.into_values().map(|(window, slices)| window.load(slices));
        let loads: Vec<_> = loads.collect();
        futures::stream::iter(loads).buffer_unordered(LANES_AT_ONCE).try_collect::<()>().await?;
        let picks = found
            .iter()
            .map(|(window, slice, spot)| Some((window.chunk(*slice)?.clone(), spot.nth)));
        let batch = gather(picks.collect::<Option<_>>().ok_or_else(missing)?).await?;
        if !self.ids {
            return Ok(batch);
        }
        Ok(self.dataset.with_ids(&batch, &found.iter().map(|(.., spot)| *spot).collect::<Vec<_>>()))
    }

    async fn advance(&self, positions: &[u64]) -> Result<()> {
        let (_, spans) = self.places(positions);
        let (Some((&(first, _), _)), Some((&(last, _), _))) =
            (spans.first_key_value(), spans.last_key_value())
        else {
            return Ok(());
        };
        // In a mix, the lanes of a small dataset may be an epoch apart, so each goes by itself.
        let is_near = |epoch: u64, slack: u64| {
            (first.saturating_sub(slack)..=last.saturating_add(1)).contains(&epoch)
        };
        let touched: HashSet<u32> = spans.keys().map(|id| id.1).collect();
        self.lanes
            .lock()
            .retain(|id, _| is_near(id.0, 0) || (is_near(id.0, 1) && !touched.contains(&id.1)));
        self.epochs.lock().retain(|&epoch, _| is_near(epoch, 1));
        // A batch may run through many epochs of a tiny dataset. Only the last have a future.
        for (id, span) in spans.into_iter().filter(|(id, _)| last - id.0 <= 1) {
            let lane = self.lane(id).await?;
            let can_go_on = lane.leave_behind(span.start);
            let mut lanes = self.lanes.lock();
            let Some(in_use) = lanes.get_mut(&id) else { continue };
            if !can_go_on {
                *in_use = InUse::new(Lane::new(self.dataset.clone(), lane.epoch.clone(), id.1));
            }
            // A rank's last batch may stray into another's lane, which is not worth fetching
            // ahead. So of several lanes, one is followed only from its second batch. One batch
            // may be announced many times, while a reader builds it.
            let has_moved = |front: &watch::Sender<Front>| front.borrow().place != span.start;
            let is_followed = self.order.lanes == 1 || in_use.front.as_ref().is_some_and(has_moved);
            let front = in_use.front.get_or_insert_default();
            front.send_if_modified(|front| {
                front.place = span.start;
                front.place >= front.alarm
            });
            if is_followed && in_use.follower.is_none() {
                let follow = follow(self.me.clone(), id, in_use.lane.clone(), front.clone());
                in_use.follower = Some(AbortOnDropHandle::new(tokio::spawn(follow)));
            }
        }
        Ok(())
    }

    fn rest(&self) {
        let lanes = std::mem::take(&mut *self.lanes.lock());
        drop(lanes);
        self.outlook.clear();
    }
}
