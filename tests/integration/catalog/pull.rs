//! `dataset pull`.

use std::fs;

use super::directory::{edit_manifest, pushed};
use super::*;

#[test]
fn other_content_is_overwritten_only_when_that_is_allowed() {
    let sandbox = pushed();
    write(sandbox.path("pulled/part-01.jsonl"), "mine");
    let refusal = sandbox.fail(1, &["dataset", "pull", "out", "pulled"]);
    assert_contains(&refusal, &["part-01.jsonl", "--exist-ok"]);
    assert_eq!(paths(&sandbox.path("pulled")), ["part-01.jsonl"]);
    assert_eq!(fs::read(sandbox.path("pulled/part-01.jsonl")).unwrap(), b"mine");
    dataset(&sandbox, &["pull", "out", "pulled", "--exist-ok"]);
    sandbox.shell("diff -r local pulled");
    let again = dataset(&sandbox, &["pull", "out", "pulled"]);
    assert_has(&again, json!({"files_copied": 0, "files_skipped": 3}));
}

#[test]
fn a_file_that_fails_its_checksum_never_appears() {
    let sandbox = pushed();
    sandbox.shell("sed -i '1s/id/ID/' out/part-01.jsonl");
    let refusal = sandbox.fail(1, &["dataset", "pull", "out", "pulled"]);
    assert_contains(&refusal, &["part-01.jsonl", "checksum"]);
    assert!(!sandbox.path("pulled/part-01.jsonl").exists());
}

#[test]
fn a_pull_goes_on_from_where_it_stopped_unless_that_part_is_damaged() {
    let sandbox = Sandbox::new();
    let size = write_shards(&sandbox.path("local"), 1, 100, 60_000);
    dataset(&sandbox, &["push", "local", "out"]);
    let origin = Origin::new(sandbox.path("out"));
    for (directory, is_damaged) in [("sound", false), ("damaged", true)] {
        origin.hook(|request, reply| match request.headers.get("range") {
            Some(range) if !range.starts_with("bytes=0-") => Reply::new(400, ""),
            _ => reply,
        });
        sandbox.fail(1, &["dataset", "pull", &origin.url(""), directory]);
        let [partial] = &files_below(&sandbox.path(directory))[..] else { panic!("one file") };
        let kept = partial.metadata().unwrap().len();
        assert!(kept > 0 && partial.extension().unwrap() == "partial");
        if is_damaged {
            write(partial, vec![0; kept as usize]);
        }
        origin.hook(|_, reply| reply);
        let pulled = dataset(&sandbox, &["pull", &origin.url(""), directory]);
        assert_eq!(pulled["bytes_copied"], size - kept + if is_damaged { size } else { 0 });
        sandbox.shell(&format!("diff -r local {directory}"));
    }
}

#[test]
fn no_name_and_no_link_leads_a_pull_outside_its_directory() {
    let sandbox = pushed();
    sandbox.shell("mkdir outside pulled; ln -s ../outside pulled/link");
    let absolute = sandbox.path("outside/x").display().to_string();
    for path in ["../outside/x", "a/../../outside/x", &absolute, "link/x"] {
        edit_manifest(&sandbox, |manifest| {
            manifest["files"][0]["key"] = json!("part-00.jsonl");
            manifest["files"][0]["path"] = json!(path);
        });
        sandbox.fail(1, &["dataset", "pull", "out", "pulled", "--exist-ok"]);
        assert_eq!(paths(&sandbox.path("pulled")), ["link"]);
    }
    // A link in a file's own place is replaced, not followed.
    edit_manifest(&sandbox, |manifest| manifest["files"][0]["path"] = json!("x"));
    sandbox.shell("ln -s ../outside/x pulled/x");
    dataset(&sandbox, &["pull", "out", "pulled", "--exist-ok"]);
    assert_eq!(paths(&sandbox.path("outside")), [""; 0]);
}
