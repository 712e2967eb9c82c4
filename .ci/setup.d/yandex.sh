#!/usr/bin/env bash
# Starts a stand-in for Yandex Cloud's dataset service, built on Yandex's own generated stubs. Its
# environment also has the official SDK, which a test drives the stand-in with.
set -euo pipefail

venv=$CI_TOOLS/yandex
if ! "$venv/bin/python" -c 'import pyarrow, yandex_ai_studio_sdk, yandexcloud' 2>/dev/null; then
    python3 -m venv --clear "$venv"
    "$venv/bin/pip" install -q yandex-ai-studio-sdk==0.22.1 yandexcloud==0.414.0 pyarrow==27.0.0
fi

stand_in=$(dirname "$0")/../../tests/integration/catalog/stand_in.py
"$venv/bin/python" "$stand_in" "$CI_RUN/yandex.env" >"$CI_RUN/yandex.log" 2>&1 &
for _ in $(seq 600); do
    if [ -e "$CI_RUN/yandex.env" ]; then
        cat "$CI_RUN/yandex.env" >>"$CI_RUN/env"
        exit
    fi
    sleep 0.1
done
cat "$CI_RUN/yandex.log"
exit 1
