//! The process's idle decoders. They have no time limit: a slow training run may come back for its
//! next window after hours, and a shard with no seek points would be decoded from its start.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::cursor::{Cursor, Want};
use crate::base::stats::warn_once;
use crate::base::units;
use crate::dataset::shard::Shard;

/// 64 tracks in each of 8 lanes. Each holds its codec's window and a block: a few MiB.
const MOST: usize = 512;
/// Enough for the lanes and sessions that may be at different places in one shard, while reads at
/// random, which leave one at each place, cannot take the others' room.
const MOST_OF_A_SHARD: usize = 8;

pub struct Parked {
    shard: Weak<Shard>,
    cursor: Cursor,
    /// What it was last used for.
    want: Want,
    spare_memory: u64,
}

/// The longest idle first.
static PARKED: Mutex<Vec<Parked>> = Mutex::new(Vec::new());

/// It leaves most of the machine to the job that is being fed.
pub fn default_room() -> u64 {
    let machine = rustix::system::sysinfo();
    machine.totalram as u64 * u64::from(machine.mem_unit) / 4
}

impl Parked {
    fn is_of(&self, shard: &Arc<Shard>) -> bool {
        self.shard.as_ptr() == Arc::as_ptr(shard)
    }
}

/// The place of the decoder that is nearest behind chunk `number`. Counting may not take a
/// reader's, since it would run on through chunks that the reader has yet to ask for.
pub fn nearest(shard: &Arc<Shard>, number: u32, want: Want) -> Option<u32> {
    let suits =
        |parked: &&Parked| parked.is_of(shard) && (want == Want::Lines || parked.want == want);
    let parked = PARKED.lock();
    parked.iter().filter(suits).map(|parked| parked.cursor.next()).filter(|&at| at <= number).max()
}

pub fn take(shard: &Arc<Shard>, at: u32) -> Option<Cursor> {
    let mut parked = PARKED.lock();
    let found =
        parked.iter().rposition(|parked| parked.is_of(shard) && parked.cursor.next() == at)?;
    Some(parked.remove(found).cursor)
}

/// Gives back those that had to make room, to be dropped once no lock is held.
pub fn park(shard: &Arc<Shard>, cursor: Cursor, want: Want) -> Vec<Parked> {
    let mut parked = PARKED.lock();
    let mut evicted: Vec<_> = parked.extract_if(.., |old| old.shard.strong_count() == 0).collect();
    let own: Vec<usize> = (0..parked.len()).filter(|&at| parked[at].is_of(shard)).collect();
    if own.len() >= MOST_OF_A_SHARD {
        evicted.push(parked.remove(own[0]));
    } else if parked.len() >= MOST {
        evicted.push(parked.remove(0));
    }
    let (spare_memory, room) = (cursor.spare_memory(), shard.decoders.room);
    parked.push(Parked { shard: Arc::downgrade(shard), cursor, want, spare_memory });
    while parked.iter().map(|parked| parked.spare_memory).sum::<u64>() > room {
        warn_once!(
            "the open Parquet row groups need more than {}, so some are fetched again; raise \
             --parquet-memory, or take fewer --columns or --tracks",
            units::size(room)
        );
        // Tracks take turns, so the longest idle is the very one that is wanted next.
        let at = fastrand::usize(..parked.len());
        evicted.extend((parked[at].spare_memory > 0).then(|| parked.remove(at)));
    }
    evicted
}
