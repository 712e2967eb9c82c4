//! One lane of one epoch, as windows. A window is *planned* when the counts of its chunks are
//! known, which may mean reading them.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use futures::TryStreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use parking_lot::Mutex;

use super::window::Window;
use crate::base::task::{self, Budget};
use crate::base::{Error, Flights, Result};
use crate::dataset::Sharded;
use crate::dataset::chunk::Chunk;
use crate::dataset::shard::Shard;
use crate::order::{Epoch, Next, Strand, Visit, Walk};

pub struct Lane {
    dataset: Arc<Sharded>,
    pub epoch: Arc<Epoch>,
    pub number: u32,
    state: Mutex<State>,
    planning: Flights<(), ()>,
}

struct State {
    walk: Walk,
    /// The records in the windows that have been planned.
    planned: u64,
    /// Those of them that readers still want.
    windows: VecDeque<Arc<Window>>,
}

/// What planning learns of a visit: which chunk it is to, if any, and how many records that has.
type Counted = (Option<u32>, u32);

fn counted(shard: &Shard, epoch: &Epoch, visit: &Visit) -> Option<Counted> {
    shard.known().layout()?;
    match shard.visited(epoch, visit) {
        Some(chunk) => Some((Some(chunk), shard.known().count(chunk)?.records)),
        None => Some((None, 0)),
    }
}

/// Learns the count of a visit, and gives the chunks that were read for it. A decoder goes straight
/// on to the strand's chunk `last`, if there is one, rather than be set aside after each.
async fn count(
    shard: Arc<Shard>,
    epoch: Arc<Epoch>,
    (visit, last): (Visit, u32),
    budget: Budget,
) -> Result<Vec<Arc<Chunk>>> {
    let _slot = budget.slot().await;
    let block = shard.prepare(visit.strand.part).await?;
    let (None, Some(chunk)) = (counted(&shard, &epoch, &visit), shard.visited(&epoch, &visit))
    else {
        return Ok(Vec::new());
    };
    // Many shards end with their first chunk.
    let later = (visit.nth + 1..=last).filter(|_| visit.nth > 0);
    let later = join_all(later.map(|chunk| shard.chunk(chunk, None)));
    let (first, later) = futures::join!(shard.chunk(chunk, block), later);
    // Those past the shard's end have failed, and are not wanted.
    let existing =
        shard.known().chunks().map_or(u32::MAX, |chunks| chunks.saturating_sub(chunk).max(1));
    std::iter::once(first).chain(later).take(existing as usize).collect()
}

impl Lane {
    pub fn new(dataset: Arc<Sharded>, epoch: Arc<Epoch>, number: u32) -> Arc<Self> {
        let state =
            Mutex::new(State { walk: epoch.walk(number), planned: 0, windows: VecDeque::new() });
        Arc::new(Self { dataset, epoch, number, state, planning: Flights::default() })
    }

    /// The lane's length, if it ends before `span` does. The windows of `span` are kept.
    pub async fn len_if_below(self: &Arc<Self>, span: Range<u64>) -> Result<Option<u64>> {
        loop {
            match &*self.state.lock() {
                state if state.planned >= span.end => return Ok(None),
                state if state.walk.has_ended() => return Ok(Some(state.planned)),
                _ => {}
            }
            self.plan_towards(span.start).await?;
        }
    }

    async fn plan_towards(self: &Arc<Self>, place: u64) -> Result<()> {
        if place > self.state.lock().planned {
            self.dataset.consult_published().await;
        }
        self.planning.join((), self.clone().plan(place)).await?;
        // With the counts known, a long seek would otherwise never give up its thread.
        tokio::task::yield_now().await;
        Ok(())
    }

    /// Lets go of the windows before `place`. Says whether the lane can go on from there without
    /// being planned again.
    pub fn leave_behind(&self, place: u64) -> bool {
        let mut state = self.state.lock();
        let passed = state.windows.partition_point(|window| window.places.end <= place);
        let passed: Vec<_> = state.windows.drain(..passed).collect();
        let first = state.windows.front().map_or(state.planned, |window| window.places.start);
        drop(state);
        if !passed.is_empty() {
            // Unmapping a window takes long enough to starve a reader.
            tokio::task::spawn_blocking(move || drop(passed));
        }
        first <= place
    }

    /// The windows that hold `places`, or as many of those as the lane has.
    pub async fn cover(self: &Arc<Self>, mut places: Range<u64>) -> Result<Vec<Arc<Window>>> {
        let (mut found, mut lane) = (Vec::new(), self.clone());
        while !places.is_empty() {
            let (window, planned, has_ended) = {
                let state = lane.state.lock();
                let at = state.windows.partition_point(|window| window.places.end <= places.start);
                let window =
                    state.windows.get(at).filter(|window| window.places.start <= places.start);
                (window.cloned(), state.planned, state.walk.has_ended())
            };
            if let Some(window) = window {
                places.start = window.places.end;
                found.push(window);
            } else if places.start < planned {
                // A straggler wants what was left behind. It must not set the others back.
                lane = Self::new(self.dataset.clone(), self.epoch.clone(), self.number);
            } else if has_ended {
                break;
            } else {
                lane.plan_towards(places.start).await?;
            }
        }
        Ok(found)
    }

    fn shard(&self, strand: Strand) -> &Arc<Shard> {
        &self.dataset.shards()[strand.shard as usize]
    }

    /// Plans the next window, and keeps it if it reaches `wanted`. If this fails or is cancelled,
    /// the lane is as it was.
    async fn plan(self: Arc<Self>, wanted: u64) -> Result<()> {
        let (mut walk, start) = {
            let state = self.state.lock();
            (state.walk.clone(), state.planned)
        };
        let has = |strand: Strand, nth| self.shard(strand).has(strand.part, nth);
        let records = |strand, nth| {
            let visit = Visit { strand, nth, cut: None };
            counted(self.shard(strand), &self.epoch, &visit).map_or(0, |(_, records)| records)
        };
        let (mut visits, mut counting, budget) =
            (Vec::new(), FuturesUnordered::new(), Budget::new());
        // The window has these turns at least: a strand that ends sooner takes none from another.
        let (mut hopeful, mut lasts, mut read) = (walk.clone(), HashMap::new(), Vec::new());
        while let Next::Chunk(visit) =
            hopeful.next(|strand, nth| has(strand, nth).or(Some(true)), records)
        {
            lasts.insert(visit.strand.shard, visit.nth);
        }
        loop {
            match walk.next(has, records) {
                Next::Chunk(visit) => {
                    let shard = self.shard(visit.strand);
                    if counted(shard, &self.epoch, &visit).is_none() {
                        let run =
                            (visit.clone(), lasts.get(&visit.strand.shard).copied().unwrap_or(0));
                        let count = count(shard.clone(), self.epoch.clone(), run, budget.clone());
                        counting.push(task::spawn(count));
                    }
                    visits.push(visit);
                }
                // It depends on the strand's chunk before, which is being counted.
                Next::Unknown(_) if !counting.is_empty() => read.extend(counting.try_next().await?),
                Next::Unknown(visit) => return Err(self.uncounted(&visit)),
                Next::WindowEnds => break,
            }
        }
        read.extend(counting.try_collect::<Vec<_>>().await?);

        let mut cuts = Vec::new();
        for visit in visits {
            let shard = self.shard(visit.strand);
            let (chunk, records) =
                counted(shard, &self.epoch, &visit).ok_or_else(|| self.uncounted(&visit))?;
            let cut = visit.cut.unwrap_or(0..records);
            let chunk = chunk.filter(|_| !cut.is_empty());
            cuts.extend(chunk.map(|chunk| (visit.strand.shard as usize, chunk, cut)));
        }
        let total = cuts.iter().map(|(.., cut)| cut.len() as u64).sum();
        let (places, order) = (start..start + total, walk.close_window(total));
        let is_kept = total > 0 && places.end > wanted;
        let window = is_kept.then(|| Window::new(self.dataset.clone(), places, order, cuts));
        let mut state = self.state.lock();
        (state.walk, state.planned) = (walk, start + total);
        state.windows.extend(window);
        Ok(())
    }

    fn uncounted(&self, visit: &Visit) -> Error {
        let url = self.shard(visit.strand).object.url();
        Error::failed(format!("{url}: chunk {} could not be counted", visit.nth))
    }
}
