#!/usr/bin/env bash
# Starts Azurite, Microsoft's emulator of Blob Storage, for the tests of az://.
set -euo pipefail

azurite=$CI_TOOLS/azurite/node_modules/.bin/azurite-blob
[ -x "$azurite" ] || npm install --silent --no-audit --no-fund --prefix "$CI_TOOLS/azurite" azurite

port=$(python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
AZURITE_ACCOUNTS="testaccount:$(printf testsecret123 | base64)" \
    "$azurite" --blobHost 127.0.0.1 --blobPort "$port" --inMemoryPersistence --disableTelemetry \
    --skipApiVersionCheck --silent >"$CI_RUN/azurite.log" 2>&1 &

curl --silent --output /dev/null --noproxy '*' --retry 90 --retry-delay 1 --retry-all-errors \
    "http://127.0.0.1:$port/" || { cat "$CI_RUN/azurite.log"; exit 1; }
echo "export RECORDFS_TEST_AZURE_ENDPOINT=http://127.0.0.1:$port/testaccount" >>"$CI_RUN/env"
