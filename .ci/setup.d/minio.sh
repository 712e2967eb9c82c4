#!/usr/bin/env bash
# Starts MinIO, a real S3 server, for the tests of s3://.
set -euo pipefail

minio=$CI_TOOLS/minio/bin/minio
[ -x "$minio" ] || micromamba create -q -y -p "$CI_TOOLS/minio" -c conda-forge minio-server

port=$(python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
MINIO_ROOT_USER=testkey MINIO_ROOT_PASSWORD=testsecret123 \
    MINIO_UPDATE=off MINIO_BROWSER=off MINIO_CALLHOME_ENABLE=off \
    "$minio" server "$CI_RUN/minio" --address "127.0.0.1:$port" --certs-dir "$CI_RUN/minio-certs" \
    --quiet >"$CI_RUN/minio.log" 2>&1 &

curl --silent --fail --noproxy '*' --retry 60 --retry-delay 1 --retry-all-errors \
    "http://127.0.0.1:$port/minio/health/cluster" || { cat "$CI_RUN/minio.log"; exit 1; }
echo "export RECORDFS_TEST_S3_ENDPOINT=http://127.0.0.1:$port" >>"$CI_RUN/env"
