//! Generated records, each of which says what it should be.

use std::ops::Range;
use std::path::Path;

/// Record `id`, with its line end: `{"id":17,"text":"…"}`, of `size` bytes on average.
pub fn record(id: u64, size: usize) -> String {
    let mut random = fastrand::Rng::with_seed(id);
    let word: String = (0..8).map(|_| random.lowercase()).collect();
    let words = size.saturating_sub(24) / word.len();
    format!(
        "{{\"id\":{id},\"text\":\"{}\"}}\n",
        word.repeat(random.usize(words / 2..=words * 3 / 2))
    )
}

pub fn records(ids: Range<u64>, size: usize) -> String {
    ids.map(|id| record(id, size)).collect()
}

/// Writes a file, and the folders above it.
pub fn write(path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
    std::fs::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    std::fs::write(path, content).unwrap();
}

/// Writes `part-00.jsonl` and so on, with ids from 0, and returns their total size.
pub fn write_shards(directory: &Path, shards: u64, each: u64, size: usize) -> u64 {
    let write_one = |shard: u64| {
        let content = records(shard * each..(shard + 1) * each, size);
        write(directory.join(format!("part-{shard:02}.jsonl")), &content);
        content.len() as u64
    };
    (0..shards).map(write_one).sum()
}

/// The id of each line, which begins `{"id":`.
pub fn ids(lines: &str) -> Vec<u64> {
    let id = |line: &str| line.strip_prefix("{\"id\":")?.split([',', '}']).next()?.parse().ok();
    lines.lines().map(|line| id(line).unwrap_or_else(|| panic!("no id in {line:.80}"))).collect()
}

/// The ids of `lines`, having checked every byte of them.
#[track_caller]
pub fn checked_ids(lines: &str, size: usize) -> Vec<u64> {
    let ids = ids(lines);
    assert!(ids.iter().map(|&id| record(id, size)).collect::<String>() == lines, "wrong bytes");
    ids
}

#[track_caller]
pub fn assert_each_once(mut ids: Vec<u64>, count: u64) {
    ids.sort_unstable();
    let wrong = ids.iter().zip(0..).find(|(id, place)| *id != place);
    assert_eq!((ids.len() as u64, wrong), (count, None), "records were lost or doubled");
}
