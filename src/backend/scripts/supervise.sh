#!/bin/sh
# The outermost script in a container, and never run outside one: it kills every other process.
# It runs the step, marks the end of both logs, and lists what the step's changes leave in place.

# Whether any of these folders has under 1% of its disk free, and under a GiB.
# shellcheck disable=SC2317
any_disk_is_full() {
    df -Pk "$@" | {
        read -r _
        while read -r _ size _ free _; do
            if [ "$free" -lt 1048576 ] && [ $((free * 100)) -lt "$size" ]; then exit 0; fi
        done
        exit 1
    }
}

# The changes do not show that a folder was removed and made anew. So for each folder among them,
# this lists the names that it now holds.
list_names() {
    printf '%s\000' "$1"/* "$1"/.*
    for inner in "$_PG_CHANGES/$1"/* "$_PG_CHANGES/$1"/.*; do
        case ${inner##*/} in . | ..) continue ;; esac
        if [ -d "$inner" ] && [ ! -L "$inner" ]; then list_names "$1/${inner##*/}"; fi
    done
}

pg_stopping=
trap 'pg_stopping=yes' TERM
trap : HUP INT QUIT USR1 USR2

# In the foreground, where the step keeps its SIGINT. Our own messages stay out of its log.
exec 3>&2 2>/dev/null
(exec "$@" 2>&3 3>&-)
pg_status=$?

# After TERM, the profiler in a child process is still writing its trace.
pg_waits=0
while [ -n "$pg_stopping" ] && [ $((pg_waits += 1)) -le 100 ] && kill -0 -1; do sleep 0.1; done
kill -KILL -1

pg_disk=-
if [ "$pg_status" != 0 ] && eval "any_disk_is_full $_PG_DISKS"; then pg_disk=F; fi
printf '\000%s%s' "$_PG_END_MARK" "$pg_disk"
printf '\000%s%s' "$_PG_END_MARK" "$pg_disk" >&3

if [ -n "$_PG_CHANGES" ]; then
    # Opening a file for writing puts it among the changes, which shows that they are kept.
    if [ -f "./$_PG_WITNESS" ] && [ ! -L "./$_PG_WITNESS" ]; then true >>"./$_PG_WITNESS"; fi
    { list_names . && printf '%s\000' "$_PG_END_MARK"; } >"$_PG_NAMES"
fi
exit "$pg_status"
