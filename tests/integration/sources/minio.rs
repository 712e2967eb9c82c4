//! Buckets on the MinIO that `.ci/setup.d/minio.sh` starts.

use std::path::Path;
use std::process::Command;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::support::*;

/// What S3's signatures escape in a path.
pub const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub struct Bucket {
    endpoint: String,
    name: String,
}

impl Bucket {
    /// Makes an empty bucket, and gives the sandbox's commands its endpoint and key.
    pub fn new(sandbox: &mut Sandbox) -> Self {
        let endpoint = required("RECORDFS_TEST_S3_ENDPOINT");
        sandbox.set("AWS_ENDPOINT_URL", &endpoint);
        sandbox.set("AWS_ACCESS_KEY_ID", "testkey");
        sandbox.set("AWS_SECRET_ACCESS_KEY", "testsecret123");
        let bucket = Self { endpoint, name: format!("test-{:x}", fastrand::u64(..)) };
        succeed(bucket.curl("").args(["-X", "PUT"]));
        bucket
    }

    pub fn url(&self, key: &str) -> String {
        format!("s3://{}/{key}", self.name)
    }

    /// A signed request for `key`, made by another client than ours.
    pub fn curl(&self, key: &str) -> Command {
        let mut curl = Command::new("curl");
        curl.args(["-sS", "--fail-with-body", "--noproxy", "*", "--user", "testkey:testsecret123"]);
        curl.args(["--aws-sigv4", "aws:amz:us-east-1:s3"]);
        curl.args(["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]);
        curl.arg(format!("{}/{}/{}", self.endpoint, self.name, utf8_percent_encode(key, ESCAPED)));
        curl
    }

    pub fn upload(&self, key: &str, file: &Path) {
        succeed(self.curl(key).args(["--globoff", "--upload-file"]).arg(file));
    }
}
