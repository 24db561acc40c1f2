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

# Lists of paths, each named for their owner. In the home folder, they are part of prepare's result.
pg_owners=probegate/home/.probegate-owners

# Root can use the runner's files, so only what belongs to another user or group is listed.
# In an image with no stat, sort or xargs, those files stay the runner's.
note_owners() (
    cd "$_PG_OWN/0" || exit
    set -- workspace probegate/home \( ! -user "${_PG_RUNNER%:*}" -o ! -group "${_PG_RUNNER#*:}" \)
    for pg_owner in $(find "$@" ! \( -user 0 -group 0 \) -exec stat -c %u:%g {} + | sort -u); do
        mkdir -p "$pg_owners"
        find "$@" -user "${pg_owner%:*}" -group "${pg_owner#*:}" -print0 >"$pg_owners/$pg_owner"
    done
)

restore_owners() (
    cd "$_PG_OWN/0" || exit
    for pg_list in "$pg_owners"/*; do
        [ ! -f "$pg_list" ] || xargs -0 chown -h "${pg_list##*/}" <"$pg_list"
    done
)

if [ -n "$_PG_RUNNER" ]; then
    # As root, git trusts this user's repositories as well as its own.
    export SUDO_UID="${_PG_RUNNER%:*}"
    # pip uses no cache that belongs to another user, and its own may be a folder in one of ours.
    chown 0 "$_PG_OWN"/* "$_PG_WORKSPACE"
    find "$_PG_OWN"/[1-9]* -maxdepth 1 -type d -user "$SUDO_UID" -exec chown 0 {} +
    restore_owners
fi 2>/dev/null

describe_watched() {
    [ -z "$_PG_WATCHED" ] || eval "stat -c %n:%a:%u:%g $_PG_WATCHED"
} 2>/dev/null
pg_watched=$(describe_watched)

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
[ -z "$pg_watched" ] || [ "$pg_watched" != "$(describe_watched)" ] || report F
[ "$pg_status" = 0 ] || report D "$(eval "df -Pk $_PG_DISKS")"
[ -z "$_PG_RUNNER" ] || [ -z "$_PG_IS_PREPARE" ] || note_owners
# The runner's user could not read or remove what the step made as another.
if [ -n "$_PG_RUNNER" ] && find "$_PG_OWN"/* ! -user "${_PG_RUNNER%:*}" -exec chown -h "$_PG_RUNNER" {} +; then
    report G
fi
# The engine takes a while to say so, and with no process left nothing more can happen here.
[ "$pg_status" != 0 ] || kill -0 -1 || report S "$_PG_RUN"
exit "$pg_status"
