//! The disk cache under a mount.

use std::os::unix::fs::FileExt;

use crate::support::*;

#[test]
fn two_mounts_on_one_64_mib_cache_never_exceed_it() {
    let sandbox = Sandbox::new();
    write_shards(&sandbox.path("data"), 4, 3000, 10_000);
    let origin = Origin::new(sandbox.path(""));
    let mount = |seed| {
        sandbox.mount(&[
            &origin.url("data/"),
            "--cache-size",
            "64MiB",
            "--window",
            "16MiB",
            "--seed",
            seed,
        ])
    };
    let mounts = ["1", "2"].map(mount);
    let most = std::thread::scope(|scope| {
        let readers = mounts.each_ref().map(|mount| {
            scope.spawn(|| assert_each_once(checked_ids(&mount.drain("session"), 10_000), 12_000))
        });
        let mut most = 0;
        while !readers.iter().all(|reader| reader.is_finished()) {
            most = most.max(disk_use(&sandbox.path("cache")));
        }
        most
    });
    assert!((48 * MIB..=64 * MIB).contains(&most), "the cache reached {most}");
}

#[test]
fn flipped_bytes_in_the_cache_never_reach_a_reader() {
    let sandbox = Sandbox::new();
    write_shards(&sandbox.path("data"), 2, 3000, 1000);
    let origin = Origin::new(sandbox.path(""));
    let mut random = fastrand::Rng::with_seed(1);
    let mut damage = |places: usize| {
        for path in files_below(&sandbox.path("cache")) {
            let Ok(file) = std::fs::File::options().write(true).open(path) else { continue };
            let len = file.metadata().unwrap().len();
            (0..places).for_each(|_| {
                file.write_all_at(&[random.u8(..)], random.u64(..len.max(1))).unwrap()
            });
        }
    };
    for source in [origin.url("data/"), "data".to_owned()] {
        let clean = sandbox.mount(&[&source]).drain("session");
        for places in [1, 40] {
            damage(places);
            let mount = sandbox.mount(&[&source]);
            assert!(mount.drain("session") == clean);
            damage(places);
            assert!(mount.read("records/all.jsonl") == records(0..6000, 1000));
            damage(places);
            assert!(mount.read("files/part-01.jsonl") == records(3000..6000, 1000));
            (0..6000).step_by(37).for_each(|id| {
                assert_eq!(mount.read(&format!("records/{id}.json")), record(id, 1000))
            });
            assert!(mount.stat("damaged") > 0);
        }
    }
}

#[test]
fn a_tiny_cache_warns_once_and_changes_nothing() {
    let sandbox = Sandbox::new();
    let size = write_shards(&sandbox.path("data"), 2, 3000, 1000);
    let origin = Origin::new(sandbox.path(""));
    let mount = sandbox.mount(&[
        &origin.url("data/"),
        "--cache-size",
        "200KB",
        "--cache-dir",
        "tiny",
        "--window",
        "2MiB",
    ]);
    assert!(
        mount.drain("session") == sandbox.mount(&["data", "--window", "2MiB"]).drain("session")
    );
    assert!(origin.take_sent() < size / 10 * 11);
    assert!(disk_use(&sandbox.path("tiny")) <= 200_000);
    assert_eq!(mount.errors().lines().count(), 1);
    assert_contains(&mount.errors(), &["kept in memory", "--cache-size"]);
}

#[test]
fn with_half_a_cache_the_second_epoch_fetches_at_most_two_thirds() {
    let sandbox = Sandbox::new();
    let size = write_shards(&sandbox.path("data"), 4, 2500, 16_000);
    let origin = Origin::new(sandbox.path(""));
    let half = (size / 2).to_string();
    let mount = sandbox.mount(&[
        &origin.url("data/"),
        "--cache-size",
        &half,
        "--window",
        "4MiB",
        "--tracks",
        "4",
    ]);
    for epoch in 0..3 {
        assert_each_once(ids(&mount.drain(&format!("sessions/epoch={epoch}"))), 10_000);
        let sent = origin.take_sent();
        assert!(epoch == 0 || sent < size / 3 * 2, "epoch {epoch} fetched {sent} of {size}");
    }
}

#[test]
fn packed_tables_are_as_documented_and_survive_damage() {
    const RECORDS: u64 = 17_500;
    let sandbox = Sandbox::new();
    assert_eq!(write_shards(&sandbox.path("data"), 1, RECORDS, 2000).div_ceil(MIB), 34);
    let entries = |kind: &str| {
        let mut files = files_below(&sandbox.path("cache"));
        files.retain(|path| path.to_string_lossy().contains(kind));
        files
    };
    // In the pack's head, in a table on its first page, and in one on its last.
    for damaged in [None, Some(30), Some(5000), Some(190_000)] {
        std::fs::remove_dir_all(sandbox.path("cache")).ok();
        sandbox.run(&["index", "data"]);
        let [pack] = &entries(".tables.")[..] else { panic!("32 chunks make one pack") };
        let mut bytes = std::fs::read(pack).unwrap();
        let word = |at: usize| u32::from_le_bytes(bytes[at..at + 4].try_into().unwrap());
        // The last table ends where the content does, and the first row is the first record's.
        assert_eq!(word(16), 128 + word(24 + 124));
        assert_eq!((word(24 + 128), word(24 + 132)), (0, record(0, 2000).len() as u32 - 1));
        damaged.into_iter().for_each(|at: usize| bytes[at] ^= 0x40);
        write(pack, bytes);
        assert_each_once(checked_ids(&sandbox.mount(&["data"]).drain("session"), 2000), RECORDS);
        assert_eq!(entries(".table.").len() > 2, damaged.is_some(), "what was made again");
    }
}
