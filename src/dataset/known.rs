//! What a process knows of one shard's chunks: what it or its cache has seen, and what a published
//! index claims. The two are kept apart, so that a claim is checked when its chunk is read and
//! never enters the cache as fact.

use crate::index::{Count, Counts, Layout};

#[derive(Default)]
pub struct Known {
    pub own: Counts,
    pub published: Option<Box<Counts>>,
    /// Whether `own` has grown since it was saved to the cache.
    pub is_dirty: bool,
    /// For each of the first chunks, the records up to its end. It stops at the first unknown one.
    ends: Vec<u64>,
}

/// Where a record is, as far as the counts tell.
pub enum Place {
    In {
        chunk: u32,
        nth: u32,
    },
    /// Past the end of the shard, which has this many records.
    Beyond(u64),
    /// Not among the `records` that come before `chunk`, whose count is unknown.
    Unknown {
        chunk: u32,
        records: u64,
    },
}

impl Known {
    pub fn new(own: Counts) -> Self {
        Self { own, ..Self::default() }
    }

    fn either<'a, T>(&'a self, ask: impl Fn(&'a Counts) -> Option<T>) -> Option<T> {
        ask(&self.own).or_else(|| ask(self.published.as_ref()?))
    }

    pub fn layout(&self) -> Option<Layout> {
        self.either(|counts| counts.layout)
    }

    pub fn chunks(&self) -> Option<u32> {
        self.either(|counts| counts.chunks)
    }

    pub fn groups(&self) -> &[u32] {
        self.either(|counts| Some(&counts.groups[..]).filter(|groups| !groups.is_empty()))
            .unwrap_or(&[])
    }

    /// The first of the chunks that are made one after another, up to `chunk`: the first of its
    /// row group or of its shard, or itself if it is plain.
    pub fn run_start(&self, chunk: u32) -> u32 {
        if self.layout() == Some(Layout::Plain) {
            return chunk;
        }
        let ends = self.groups().iter().scan(0, |end, chunks| {
            *end += chunks;
            Some(*end)
        });
        ends.take_while(|&end| end <= chunk).last().unwrap_or(0)
    }

    pub fn count(&self, chunk: u32) -> Option<Count> {
        self.either(|counts| counts.get(chunk))
    }

    /// The bytes of a chunk's records.
    pub fn served(&self, chunk: u32) -> Option<u32> {
        self.either(|counts| counts.get(chunk)?.served)
    }

    /// The counts of every chunk that has one.
    pub fn counts(&self) -> impl Iterator<Item = Count> {
        let len = self.own.len().max(self.published.as_ref().map_or(0, |counts| counts.len()));
        (0..len).filter_map(|chunk| self.count(chunk))
    }

    /// The records before `chunk`, which [`Self::find`] has reached.
    pub fn first_record(&self, chunk: u32) -> u64 {
        chunk.checked_sub(1).map_or(0, |before| self.ends[before as usize])
    }

    pub fn find(&mut self, record: u64) -> Place {
        loop {
            let chunk = self.ends.len() as u32;
            let records = self.first_record(chunk);
            if record < records {
                let chunk = self.ends.partition_point(|&end| end <= record) as u32;
                return Place::In { chunk, nth: (record - self.first_record(chunk)) as u32 };
            }
            match self.count(chunk) {
                _ if self.chunks() == Some(chunk) => return Place::Beyond(records),
                Some(count) => self.ends.push(records + u64::from(count.records)),
                None => return Place::Unknown { chunk, records },
            }
        }
    }

    pub fn total(&mut self) -> Option<u64> {
        match self.find(u64::MAX) {
            Place::Beyond(records) => Some(records),
            _ => None,
        }
    }
}
