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

# Removes the old copies of files that the job must write. An image with no rm gets empty ones.
remove_stale() {
    for pg_file; do
        rm -f "./$pg_file" 2>/dev/null || { [ ! -L "./$pg_file" ] && true >"./$pg_file"; } || exit 126
    done
}
eval "remove_stale $_PG_STALE"

# git knows a file by its inode, so it would take each file of a copy for a changed one.
if [ -n "$_PG_WITH_GIT" ] && [ -d .git ]; then
    git update-index -q --refresh
    [ -z "$_PG_CANARY" ] || git --literal-pathspecs add -- "$_PG_CANARY"
fi >/dev/null 2>&1 </dev/null

# make would leave a failed rule's output in a cache, and take it for a product in the next run.
[ -z "$_PG_HAS_CACHES" ] || export GNUMAKEFLAGS="${GNUMAKEFLAGS:-} --eval=.DELETE_ON_ERROR:"

# 127 says that the command never started.
if [ -n "$_PG_WORKDIR" ] && ! cd "./$_PG_WORKDIR" 2>/dev/null; then
    echo "probegate: the workdir $_PG_WORKDIR is not among the job's files" >&2
    exit 127
fi
