#!/bin/sh
# The outermost script in a shell's container. Its input is the user's, so its secrets come in a file.

# shellcheck source=/dev/null
. "$_PG_VARIABLES" && : >"$_PG_VARIABLES" || exit 126

if [ -n "$_PG_RUNNER" ]; then
    # As root, git trusts this user's repositories as well as its own.
    export SUDO_UID="${_PG_RUNNER%:*}"
    # The runner must be able to write the editor's changes in a folder that root has made here.
    (
        trap '' INT QUIT TSTP
        while sleep 1; do
            find "$_PG_OWN/0/workspace" -type d ! -user "${_PG_RUNNER%:*}" -exec chown -h "$_PG_RUNNER" {} +
        done &
    ) >/dev/null 2>&1 </dev/null
fi
exec "$@"
