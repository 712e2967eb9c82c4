//! One window: where each of its records is, and its chunks, which it holds open once *loaded*.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt};

use crate::base::task::{self, BULK_REQUESTS, Budget, blocking};
use crate::base::{Flights, Result};
use crate::dataset::Sharded;
use crate::dataset::chunk::Chunk;
use crate::dataset::scan::Spot;
use crate::dataset::shard::Shard;
use crate::order::Permutation;

/// The records that one chunk gives a window.
struct Slice {
    shard: usize,
    chunk: u32,
    first: u32,
    run: usize,
    held: OnceLock<Arc<Chunk>>,
}

pub struct Window {
    /// Its records' places in the lane.
    pub places: Range<u64>,
    dataset: Arc<Sharded>,
    slices: Vec<Slice>,
    /// The records up to the end of each slice.
    ends: Vec<u64>,
    /// The slices that one decoder gives; a plain one is alone. Asked for those all at once, it
    /// goes through them while its state is in the processor's cache, and is not left half-way.
    runs: Vec<Vec<usize>>,
    order: Permutation,
    loads: Flights<usize, ()>,
}

impl Window {
    /// `cuts` has the shard, the chunk and the records of each slice.
    pub fn new(
        dataset: Arc<Sharded>,
        places: Range<u64>,
        order: Permutation,
        cuts: Vec<(usize, u32, Range<u32>)>,
    ) -> Arc<Self> {
        let (mut slices, mut ends) = (Vec::new(), Vec::new());
        let (mut runs, mut starts) = (Vec::<Vec<usize>>::new(), HashMap::new());
        for (shard, chunk, cut) in cuts {
            let of = &dataset.shards()[shard];
            let run = *starts.entry((shard, of.known().run_start(chunk))).or_insert(runs.len());
            runs.resize_with(runs.len().max(run + 1), Vec::new);
            runs[run].push(slices.len());
            let held = of.open_chunk(chunk).map(OnceLock::from).unwrap_or_default();
            slices.push(Slice { shard, chunk, first: cut.start, run, held });
            ends.push(ends.last().unwrap_or(&0) + cut.len() as u64);
        }
        Arc::new(Self { places, dataset, slices, ends, runs, order, loads: Flights::default() })
    }

    /// For each of some places of the lane, the slice that holds its record, and where that is.
    pub fn find(&self, places: impl Iterator<Item = u64>) -> impl Iterator<Item = (usize, Spot)> {
        let mut records: Vec<u64> = places.map(|place| place - self.places.start).collect();
        self.order.at_each(&mut records);
        records.into_iter().map(|record| {
            let at = self.ends.partition_point(|&end| end <= record);
            let before = at.checked_sub(1).map_or(0, |before| self.ends[before]);
            let Slice { shard, chunk, first, .. } = self.slices[at];
            (at, Spot { shard, chunk, nth: first + (record - before) as u32 })
        })
    }

    pub fn chunk(&self, slice: usize) -> Option<&Arc<Chunk>> {
        self.slices[slice].held.get()
    }

    /// The shard and number of each chunk.
    pub fn chunks(&self) -> impl Iterator<Item = (usize, u32)> {
        self.slices.iter().map(|slice| (slice.shard, slice.chunk))
    }

    fn hold(&self, slice: usize, chunk: Arc<Chunk>) {
        chunk.populate();
        self.slices[slice].held.get_or_init(|| chunk);
    }

    pub async fn load_all(self: &Arc<Self>) -> Result<()> {
        self.load_runs((0..self.runs.len()).collect()).await
    }

    /// Loads these slices, and the others of their runs.
    pub async fn load(self: &Arc<Self>, slices: Vec<usize>) -> Result<()> {
        let runs: BTreeSet<usize> = slices.into_iter().map(|at| self.slices[at].run).collect();
        self.load_runs(runs.into_iter().collect()).await
    }

    /// The slices of a run that are not held, each with its shard and the number of its chunk.
    fn absent(&self, run: usize) -> impl Iterator<Item = (usize, &Arc<Shard>, u32)> {
        self.runs[run].iter().filter(|&&at| self.chunk(at).is_none()).map(|&at| {
            let Slice { shard, chunk, .. } = self.slices[at];
            (at, &self.dataset.shards()[shard], chunk)
        })
    }

    async fn load_runs(self: &Arc<Self>, mut runs: Vec<usize>) -> Result<()> {
        // What is cached is pinned first, before a download can evict it or a stall delay it.
        let this = self.clone();
        let missing = blocking(move || {
            for (at, shard, chunk) in runs.iter().flat_map(|&run| this.absent(run)) {
                shard.cached_chunk(chunk)?.into_iter().for_each(|chunk| this.hold(at, chunk));
            }
            runs.retain(|&run| this.absent(run).next().is_some());
            Ok(runs)
        });
        let budget = Budget::new();
        let loads = futures::stream::iter(missing.await?).map(|run| {
            let fetch = self.clone().fetch(run, budget.clone());
            self.loads.join(run, async { task::spawn(fetch).await })
        });
        loads.buffer_unordered(BULK_REQUESTS).try_collect().await
    }

    async fn fetch(self: Arc<Self>, run: usize, budget: Budget) -> Result<()> {
        let _slot = budget.slot().await;
        let mut loads = Vec::new();
        for (at, shard, chunk) in self.absent(run) {
            let this = &self;
            loads.push(
                async move { shard.chunk(chunk, None).await.map(|chunk| this.hold(at, chunk)) },
            );
        }
        try_join_all(loads).await.map(drop)
    }
}
