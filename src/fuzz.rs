//! Mutation fuzzing of the parsers that are written here. Each test changes valid input at random,
//! and checks what must hold of whatever is accepted. A run is short and seeded; set
//! `RECORDFS_FUZZ_SECONDS` for a long one with a fresh seed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use clap::{Args, FromArgMatches};

use crate::cache::{self, Cache, Key, ObjectId, Part};
use crate::index::published::{Row, Sheet};
use crate::index::{Count, Counts, Layout};
use crate::session::Settings;
use crate::source::manifest::Manifest;
use crate::tree::{Datasets, Tree};

const SHORT_RUN: u64 = 2000;
const WORDS: &[&[u8]] = &[
    b"0",
    b"1",
    b"-1",
    b"18446744073709551615",
    b"4611686018427387904",
    b"4294967296",
    b"1099511627775",
    b"1e308",
    b"nan",
    b"inf",
    b"..",
    b"/",
    b",",
    b"=",
    b":",
    b"+",
    b"\"",
    b"\\u0000",
    b"TiB",
    b"\xff\xff\xff\xff",
    b"\0\0\0\0",
    b"\xc3\xa9",
];

fn mutate(random: &mut fastrand::Rng, seeds: &[&[u8]]) -> Vec<u8> {
    let mut input = seeds[random.usize(..seeds.len())].to_vec();
    for _ in 0..random.usize(1..4) {
        let at = random.usize(..=input.len());
        let span = at..input.len().min(at + random.usize(..5));
        let other = seeds[random.usize(..seeds.len())];
        let new = match random.u8(..6) {
            0 => input[span.clone()].iter().map(|byte| byte ^ 1 << random.u8(..8)).collect(),
            1 => span.clone().map(|_| random.u8(..)).collect(),
            2 => other[random.usize(..=other.len())..].to_vec(),
            3 => input.drain(at..).take(span.len()).collect(),
            _ => WORDS[random.usize(..WORDS.len())].to_vec(),
        };
        input.splice(at..span.end.min(input.len()), new);
    }
    input
}

fn fuzz(seeds: &[&[u8]], mut check: impl FnMut(&[u8])) {
    let long = std::env::var("RECORDFS_FUZZ_SECONDS")
        .ok()
        .map(|seconds| Duration::from_secs(seconds.parse().unwrap()));
    let (mut random, began) = (
        if long.is_some() { fastrand::Rng::new() } else { fastrand::Rng::with_seed(1) },
        Instant::now(),
    );
    let runs = (0..)
        .take_while(|&run| long.map_or(run < SHORT_RUN, |long| began.elapsed() < long))
        .map(|_| {
            let input = mutate(&mut random, seeds);
            let checked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| check(&input)));
            assert!(checked.is_ok(), "the input was b\"{}\"", input.escape_ascii());
        });
    println!("{} inputs", runs.count());
}

fn cache(directory: &std::path::Path) -> Arc<Cache> {
    Cache::open(&cache::Options { cache_dir: Some(directory.join("cache")), cache_size: None })
        .unwrap()
}

#[test]
fn a_session_name_that_is_accepted_survives_being_a_state() {
    let seeds: [&[u8]; 3] = [
        b"seed=-7,shuffle=window,window=256MiB,tracks=64,lanes=8,epoch=2,epochs=inf,start=96,batch_size=32",
        b"mix=web:70+code:0.5,tail=keep,ids=true,data=492ee65772a330db",
        b"rank=3,world=8,cursor=eval,epochs=3",
    ];
    fuzz(&seeds, |input| {
        let mut settings = Settings::default();
        if settings.apply(&String::from_utf8_lossy(input)).and_then(|()| settings.check()).is_ok() {
            let (steps, mut again) = (settings.steps(), Settings::default());
            again.apply(&settings.state(steps.start)).unwrap();
            assert_eq!((again.order(), again.state(0)), (settings.order(), settings.state(0)));
            assert!(steps.span(u64::MAX).start >= steps.span(1).start);
        }
    });
}

#[test]
fn a_path_gives_whole_records_or_an_error_that_is_no_fault_of_ours() {
    let (directory, runtime) =
        (tempfile::tempdir().unwrap(), tokio::runtime::Runtime::new().unwrap());
    let data = directory.path().join("data");
    std::fs::create_dir_all(data.join("a")).unwrap();
    std::fs::write(data.join("a/d.jsonl"), "{\"a\":1}\n".repeat(50)).unwrap();
    let flags =
        crate::dataset::Options::augment_args(clap::Command::new("")).get_matches_from([""]);
    let (options, cache) =
        (crate::dataset::Options::from_arg_matches(&flags).unwrap(), cache(directory.path()));
    let dataset = runtime
        .block_on(crate::dataset::open(None, &[data.display().to_string()], &options, &cache))
        .unwrap();
    let seeds: [&[u8]; 7] = [
        b"records/17.json",
        b"records/10..20.jsonl",
        b"files/a/d.jsonl",
        b"store/a/b",
        b"session/batches/1.jsonl",
        b"sessions/seed=7,lanes=3,epochs=2,start=9/batches/0.jsonl",
        b"sessions/epoch=2,world=4,rank=1,shuffle=global/next",
    ];
    fuzz(&seeds, |input| {
        let (path, datasets) = (String::from_utf8_lossy(input), Datasets::One(dataset.clone()));
        let tree =
            Tree::new(datasets, Settings::default(), cache.clone(), Default::default()).unwrap();
        match runtime.block_on(async { tree.open_path(&path).await?.read(0, 1 << 20).await }) {
            Ok(bytes) => assert!(bytes.chunks(8).all(|record| record == b"{\"a\":1}\n")),
            Err(error) => assert_ne!(error.code(), libc::EIO, "{error}"),
        }
    });
}

#[test]
fn an_index_that_is_accepted_can_be_merged_and_written_again() {
    let mut counts = Counts::default();
    (counts.layout, counts.chunks, counts.groups) = (Some(Layout::Decoded), Some(3), vec![1, 2]);
    counts.set(0, Count { records: 5, served: Some(90), digest: 7, skipped: 1, seek: 40 });
    counts.set(2, Count::of_rows(9));
    let mut rows = vec![1; 32];
    counts.encode(&mut rows);
    let sheet =
        Sheet([(1, Row { size: 1, address: 2, version: 3, counts: counts.clone() })].into());
    let file = sheet.encode().unwrap();
    fuzz(&[&rows, &file], |input| {
        assert!(
            Sheet::decode(input).is_none_or(|found| found == sheet),
            "damage passed the checksum"
        );
        if let Some(found) = Sheet::decode_rows(input) {
            assert_eq!(Sheet::decode(&found.encode().unwrap()).as_ref(), Some(&found));
            for mut row in found.0.into_values() {
                row.counts.merge(&counts);
                assert!(row.counts.chunks.is_none_or(|chunks| chunks >= row.counts.len()));
            }
        }
    });
}

#[test]
fn a_manifest_that_is_accepted_names_nothing_outside_its_source() {
    let seed = br#"{"recordfs_manifest":1,"files":[{"path":"a/b.jsonl","bytes":10},{"path":"c.d","bytes":0}]}"#;
    fuzz(&[seed], |input| {
        for file in Manifest::parse(input).iter().flat_map(|manifest| &manifest.files) {
            let mut parts = std::path::Path::new(&file.path).components();
            assert!(parts.all(|part| matches!(part, std::path::Component::Normal(_))));
        }
    });
}

#[test]
fn a_cache_file_gives_its_own_bytes_or_none() {
    let directory = tempfile::tempdir().unwrap();
    let (cache, key) = (
        cache(directory.path()),
        ObjectId::new("url", "1").key(Part::Table { reading: 1, chunk: 2 }),
    );
    let (content, name) = (Bytes::from("the content of an entry"), key.to_string());
    assert!(cache.save(&key, &content));
    let path = directory.path().join("cache/v1/data").join(&name);
    fuzz(&[&std::fs::read(&path).unwrap(), name.as_bytes()], |input| {
        std::fs::write(&path, input).unwrap();
        assert!(
            cache.get(&key).and_then(|entry| entry.read_all()).is_none_or(|found| found == content)
        );
        if let Some(parsed) = Key::parse(&String::from_utf8_lossy(input)) {
            assert_eq!(Key::parse(&parsed.to_string()), Some(parsed));
        }
    });
}
