#!/bin/sh
# The outermost script in a container, and never run outside one: it kills every other process.
# It runs the step, marks the end of both logs, and then reports what docker/trailer.rs reads.

report() {
    printf '%s%s\000' "$1" "$2"
}

exists() {
    [ -e "$1" ] || [ -L "$1" ]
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

# Reports the names that a glob matched, if it matched any. It notes a folder that still has some
# of its old files, since those may have come from another folder.
list_names() {
    exists "$1" || return 0
    printf 'n%s\000' "$@"
    for pg_name; do
        if ! exists "$_PG_CHANGES/$pg_name"; then
            pg_has_old_files=yes
            return
        fi
    done
}

# Reports a changed folder and the changes in it. With no overlay, everything counts as changed.
list_folder() {
    report d "$1"
    if [ ! -r "$1" ] || [ ! -x "$1" ]; then
        report u "$1"
        return
    fi
    if [ -n "$_PG_UNCHANGED" ]; then
        pg_has_old_files=
        list_names "$1"/*
        list_names "$1"/.[!.]*
        list_names "$1"/..?*
        if [ -n "$pg_has_old_files" ] && [ "$1" != . ] && [ -d "$_PG_UNCHANGED/$1" ]; then
            pg_folders=$pg_folders$_PG_NEWLINE$1
        fi
    fi
    for pg_path in "$_PG_CHANGES/$1"/* "$_PG_CHANGES/$1"/.[!.]* "$_PG_CHANGES/$1"/..?*; do
        pg_path=${pg_path#"$_PG_CHANGES"/}
        if [ -L "$pg_path" ]; then
            exists "$_PG_CHANGES/$pg_path" && report l "$pg_path"
        elif [ -f "$pg_path" ]; then
            exists "$_PG_CHANGES/$pg_path" && report f "$pg_path"
        elif [ -d "$pg_path" ]; then
            eval "case \$pg_path in $_PG_MOUNTED) ;; *) list_folder \"\$pg_path\" ;; esac"
        elif [ -e "$pg_path" ]; then
            report o "$pg_path"
        fi
    done
    return 0
}

# Two folders that were swapped differ from those at the start only by their inodes.
# shellcheck disable=SC2086
list_inodes() {
    set -f
    IFS=$_PG_NEWLINE
    pg_now=$(ls -di $pg_folders) && pg_then=$(cd "$_PG_UNCHANGED" && ls -di $pg_folders) || return
    report i "$pg_now"
    report i "$pg_then"
}

list_changes() (
    LC_ALL=C pg_folders=
    cd "$_PG_WORKSPACE" || exit
    # Opening a file for writing puts it among the changes, which shows that they are kept.
    if [ -n "$_PG_UNCHANGED" ] && [ -f "./$_PG_WITNESS" ] && [ ! -L "./$_PG_WITNESS" ]; then
        true >>"./$_PG_WITNESS"
    fi
    list_folder .
    [ -z "$pg_folders" ] || list_inodes || exit
    report E
)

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
[ -z "$_PG_CHANGES" ] || list_changes
exit "$pg_status"
