#!/bin/sh
# The start of every step. It begins in the workspace, with the step's command as its arguments.
# script.rs sets the variables that begin with _PG_, and exports none.

# A container holds only its own GPUs, so a mask from its image could only hide them.
# shellcheck disable=SC2086
[ -z "$_PG_UNSET" ] || unset $_PG_UNSET

# An image keeps weights and settings in its user's home.
if [ -n "$_PG_SPARE_HOME" ] && { [ "${HOME:-/}" = / ] || [ ! -d "$HOME" ] || [ ! -w "$HOME" ]; }; then
    export HOME="$_PG_SPARE_HOME"
fi

# Whether a folder is the job's own copy, once links are followed. A mount is the user's.
is_ours() (
    top=$(pwd -P) && cd -P "./$1" 2>/dev/null && here=$(pwd -P)/ || exit
    eval "set -- $_PG_MOUNTED"
    for mount; do
        case $here in "$top/$mount"/*) exit 1 ;; esac
    done
    case $here in "$top"/*) exit 0 ;; *) exit 1 ;; esac
)

# So that a file which the job must write cannot be a stale one.
remove_stale() {
    for pg_file; do
        pg_file=./$pg_file
        if is_ours "${pg_file%/*}"; then rm -f "$pg_file"; fi
    done
}
eval "remove_stale $_PG_STALE"

# 127 says that the command never started.
if [ -n "$_PG_WORKDIR" ] && ! cd "./$_PG_WORKDIR" 2>/dev/null; then
    echo "probegate: the workdir $_PG_WORKDIR is not among the job's files" >&2
    exit 127
fi
