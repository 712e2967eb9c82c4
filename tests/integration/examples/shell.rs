//! The examples that need only a shell.

use std::fs;

use super::example;
use crate::support::*;

#[test]
fn the_demo_shows_a_record_and_a_batch_and_leaves_nothing() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("tmp")).unwrap();
    let mut demo = sandbox.program(example("demo.sh"));
    let shown = succeed(demo.env("RECORDFS_BIN", PROGRAM).env("TMPDIR", sandbox.path("tmp")));

    let sample = example("sample").display().to_string();
    let first_shard = fs::read_to_string(example("sample/numerals.jsonl")).unwrap();
    let record = first_shard.lines().nth(17).unwrap();
    let batch = sandbox.run(&["cat", &sample, "sessions/seed=7,batch_size=4/next"]);
    assert_eq!(batch.lines().count(), 4);
    assert_contains(&shown, &["count\n120\n", &format!("17.json\n{record}\n"), &batch, "start=4,"]);
    assert_eq!(fs::read_dir(sandbox.path("tmp")).unwrap().count(), 0);
}

#[test]
fn the_shell_loop_goes_on_with_the_batch_at_which_it_failed() {
    let sandbox = Sandbox::new();
    write_shards(&sandbox.path("data"), 2, 25, 100);
    let mount = sandbox.mount(&["data", "--batch-size", "8"]);
    let run = |script: &str| {
        let mut command = sandbox.program(example("loop.sh"));
        command.arg(&mount.directory).args(["checkpoint", "sh", "-c", script]);
        command
    };
    write(sandbox.path("seen"), "");
    assert!(!run("[ $(wc -l <seen) -lt 24 ] && cat >>seen").status().unwrap().success());
    let seen = fs::read_to_string(sandbox.path("seen")).unwrap();
    assert_eq!(seen.lines().count(), 24);
    assert_eq!(seen + &succeed(&mut run("cat")), mount.drain("session"));
    assert_eq!(succeed(&mut run("cat")), "");
}

#[test]
fn the_shell_loop_does_not_take_a_missing_mount_for_the_end() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.program(example("loop.sh"));
    let output = command.args(["nowhere", "checkpoint", "cat"]).output().unwrap();
    assert!(!output.status.success());
    assert_contains(&text(&output.stderr), &["nowhere/sessions", "/next"]);
}
