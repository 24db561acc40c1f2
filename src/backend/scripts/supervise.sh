#!/bin/sh
# The outermost script in a container, and never run outside one: it kills every other process.
# It runs the step, marks the end of both logs, and then reports what docker/trailer.rs reads.

report() {
    printf '%s%s\000' "$1" "$2"
}

# shellcheck disable=SC2317
all_exist() {
    for pg_file; do
        [ -e "./$pg_file" ] || return
    done
}

# Secrets come on stdin, since the engine writes a container's own variables to its disk.
read_variables() {
    # shellcheck disable=SC2034
    pg_newline=$_PG_NEWLINE
    while IFS= read -r pg_line; do
        [ "$pg_line" != "$_PG_END_MARK" ] || return 0
        eval "$pg_line"
    done
    return 1
}

# pip uses no cache that belongs to another user, and git no working tree.
[ -z "$_PG_RUNNER" ] || chown 0 "$_PG_OWN"/* "$_PG_WORKSPACE" 2>/dev/null

pg_stopping=
trap 'pg_stopping=yes' INT TERM
trap : HUP QUIT USR1 USR2

# Our own messages stay out of the step's log.
exec 3>&2 2>/dev/null
pg_status=125 pg_lacks_source=yes
if eval "all_exist $_PG_ARRIVED"; then
    pg_lacks_source=
    # In the foreground, where the step keeps its SIGINT.
    (
        [ -z "$_PG_READS_VARIABLES" ] || read_variables || exit 126
        exec "$@" </dev/null 2>&3 3>&-
    )
    pg_status=$?
fi

# After a signal, a child process may still be writing its trace or its test report.
pg_waits=0
while [ -n "$pg_stopping" ] && [ $((pg_waits += 1)) -le 100 ] && kill -0 -1; do sleep 0.1; done
kill -KILL -1

printf '\000%s' "$_PG_END_MARK" >&3
printf '\000%s' "$_PG_END_MARK"
[ -z "$pg_lacks_source" ] || report M
[ "$pg_status" = 0 ] || report D "$(eval "df -Pk $_PG_DISKS")"
# The runner's user could not read or remove what the step made as another.
if [ -n "$_PG_RUNNER" ] && find "$_PG_OWN"/* ! -user "${_PG_RUNNER%:*}" -exec chown -h "$_PG_RUNNER" {} +; then
    report G
fi
exit "$pg_status"
