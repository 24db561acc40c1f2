#!/bin/sh
# The first process of an Apptainer container. When it exits, the kernel kills all the others.
# shellcheck disable=SC2317 # eval calls the functions.

# Apptainer 1.4 only warns about some mounts that it cannot make.
all_exist() {
    for pg_place; do
        [ -e "$pg_place" ] || { echo "probegate: Apptainer did not mount $pg_place" >&2 && exit 125; }
    done
}
eval "all_exist $_PG_PLACES"

link_devices() {
    while [ $# -gt 0 ]; do
        mkdir -p "${2%/*}/" && ln -s "$1" "$2" || exit 125
        shift 2
    done
}
eval "link_devices $_PG_LINKS"
true >"$_PG_STARTED"

pg_stopping=
trap 'pg_stopping=yes' INT TERM
trap : HUP QUIT USR1 USR2

# Our own messages, such as "Terminated", stay out of the step's log.
exec 3>&2 2>/dev/null
(
    unset PROBEGATE_SANDBOX
    eval "$_PG_EXPORTS"
    exec "$@" 2>&3 3>&-
)
pg_status=$?

# After a signal, a child process may still be writing its trace or its test report.
pg_waits=0
while [ -z "$_PG_ATTENDED" ] && [ -n "$pg_stopping" ] && [ $((pg_waits += 1)) -le 100 ] && kill -0 -1; do
    sleep 0.1
done
exit "$pg_status"
