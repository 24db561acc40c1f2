#!/bin/sh
# Starts a server, waits until it answers, and runs its client. The job's end stops the server.
set -eu
model=$1

vllm serve "$model" --port 8000 >server.log 2>&1 &
server=$!

until python3 -c 'import urllib.request as web; web.urlopen("http://127.0.0.1:8000/health")' 2>/dev/null; do
    if ! kill -0 "$server" 2>/dev/null; then
        tail -n 50 server.log >&2
        exit 1
    fi
    sleep 1
done

vllm bench serve --model "$model" --port 8000 --dataset-name random --num-prompts 32
