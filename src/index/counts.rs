//! What is known of one shard's chunks. It is learnt piece by piece, in any order.

use bytes::{Buf, BufMut};

const VERSION: u8 = 1;
/// Stands for a number that is not known.
const UNKNOWN: u32 = u32::MAX;

/// How a shard's chunks are made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// Chunk n is the lines that start in mebibyte n.
    Plain = 1,
    /// A format decodes it into chunks, from its beginning or from a seek point.
    Decoded = 2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Count {
    pub records: u32,
    /// The bytes of its records with their line ends. `None` if the chunk has not been read, and
    /// only the shard's metadata gave its records; `digest` then means nothing.
    pub served: Option<u32>,
    /// A checksum of its table, and so of its content.
    pub digest: u32,
    /// Lines that `--bad-records skip` left out.
    pub skipped: u32,
    /// The size of the seek point at its start, or 0.
    pub seek: u32,
}

impl Count {
    pub fn of_rows(records: u32) -> Self {
        Self { records, served: None, digest: 0, skipped: 0, seek: 0 }
    }

    /// Whether the two cannot be of the same content.
    pub fn contradicts(&self, other: &Self) -> bool {
        let both_read = self.served.is_some() && other.served.is_some();
        self.records != other.records
            || (both_read && (self.served, self.digest) != (other.served, other.digest))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub layout: Option<Layout>,
    /// How many chunks the shard has.
    pub chunks: Option<u32>,
    /// How many chunks each row group has. Empty if the shard has no row groups.
    pub groups: Vec<u32>,
    slots: Vec<Option<Count>>,
}

impl Counts {
    pub fn get(&self, chunk: u32) -> Option<Count> {
        *self.slots.get(chunk as usize)?
    }

    /// One more than the number of the last chunk that is known.
    pub fn len(&self) -> u32 {
        self.slots.len() as u32
    }

    pub fn known(&self) -> impl Iterator<Item = (u32, Count)> {
        self.slots.iter().zip(0..).filter_map(|(count, chunk)| Some((chunk, (*count)?)))
    }

    /// Adds to what is known of a chunk, and says whether that was anything.
    pub fn set(&mut self, chunk: u32, count: Count) -> bool {
        if chunk >= self.len() {
            self.slots.reserve_exact(usize::from(self.slots.is_empty()));
            self.slots.resize(chunk as usize + 1, None);
        }
        let slot = &mut self.slots[chunk as usize];
        let old = slot.unwrap_or(count);
        let fuller = if count.served.is_some() { count } else { old };
        let merged = Some(Count { seek: count.seek.max(old.seek), ..fuller });
        std::mem::replace(slot, merged) != merged
    }

    pub fn is_complete(&self) -> bool {
        self.chunks.is_some_and(|chunks| (0..chunks).all(|chunk| self.get(chunk).is_some()))
    }

    pub fn contradicts(&self, other: &Self) -> bool {
        self.layout.zip(other.layout).is_some_and(|(a, b)| a != b)
            || self.chunks.zip(other.chunks).is_some_and(|(a, b)| a != b)
            || self.known().any(|(n, a)| other.get(n).is_some_and(|b| a.contradicts(&b)))
    }

    /// Adds what `other` knows, unless it is of other content. Says whether that was anything.
    pub fn merge(&mut self, other: &Self) -> bool {
        if self.contradicts(other) {
            return false;
        }
        let before = (self.layout, self.chunks, self.groups.len());
        self.layout = self.layout.or(other.layout);
        self.chunks = self.chunks.or(other.chunks);
        if self.groups.is_empty() {
            self.groups.clone_from(&other.groups);
        }
        let grew = before != (self.layout, self.chunks, self.groups.len());
        other.known().fold(grew, |grew, (chunk, count)| self.set(chunk, count) | grew)
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        out.extend([VERSION, self.layout.map_or(0, |layout| layout as u8)]);
        let head = [self.chunks.unwrap_or(UNKNOWN), self.groups.len() as u32, self.len()];
        head.iter().chain(&self.groups).for_each(|&word| out.put_u32_le(word));
        for slot in &self.slots {
            let count = slot.unwrap_or(Count::of_rows(UNKNOWN));
            let served = count.served.unwrap_or(UNKNOWN);
            for word in [count.records, served, count.digest, count.skipped, count.seek] {
                out.put_u32_le(word);
            }
        }
    }

    /// Takes counts from the front of `bytes`. `None` if they are not counts.
    pub fn decode(bytes: &mut &[u8]) -> Option<Self> {
        let layout = match (bytes.try_get_u8().ok()?, bytes.try_get_u8().ok()?) {
            (VERSION, 0) => None,
            (VERSION, 1) => Some(Layout::Plain),
            (VERSION, 2) => Some(Layout::Decoded),
            _ => return None,
        };
        let mut word = || bytes.try_get_u32_le().ok();
        let known = |word: u32| (word != UNKNOWN).then_some(word);
        let (chunks, groups, slots) = (known(word()?), word()?, word()?);
        let groups: Vec<u32> = (0..groups).map(|_| word()).collect::<Option<_>>()?;
        let slots = (0..slots).map(|_| {
            let (records, served) = (known(word()?), known(word()?));
            let (digest, skipped, seek) = (word()?, word()?, word()?);
            Some(records.map(|records| Count { records, served, digest, skipped, seek }))
        });
        let counts = Self { layout, chunks, slots: slots.collect::<Option<_>>()?, groups };
        let grouped: u64 = counts.groups.iter().copied().map(u64::from).sum();
        let adds_up = counts.groups.is_empty() || chunks.map(u64::from) == Some(grouped);
        (adds_up && chunks.is_none_or(|chunks| chunks >= counts.len().max(1))).then_some(counts)
    }
}
