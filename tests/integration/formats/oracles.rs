//! Public files, against readers that share no code with recordfs.

use super::*;

#[test]
#[ignore = "needs RECORDFS_TEST_DATA and RECORDFS_TEST_PYTHON"]
fn every_public_file_reads_as_python_and_pyarrow_read_it() {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/integration/formats/oracles.py");
    let mut python = Sandbox::new();
    python.set("PYTHONUTF8", "1");
    let report =
        succeed(python.program(required("RECORDFS_TEST_PYTHON")).arg(script).arg(real_data("")));
    assert_contains(&report, &["train.csv", "HumanEval.jsonl.gz", "int96_from_spark.parquet"]);
}
