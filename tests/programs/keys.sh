#!/bin/sh
# One Redis client reads a key again and again, and another lists keys once.
redis-server --port 0 --unixsocket redis.sock --save '' --logfile /dev/null --enable-debug-command yes &
cli="redis-cli -s redis.sock"
until $cli ping >/dev/null 2>&1; do sleep 0.05; done
for batch in $(seq 50); do $cli debug populate 10000 "batch$batch" >/dev/null; done
$cli -r 1000 -i 0.001 get batch1:1 >/dev/null &
sleep 0.5
$cli keys 'user:*' >/dev/null
wait $!
$cli shutdown
