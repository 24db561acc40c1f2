#!/bin/sh
# An interactive shell, from which $PROBEGATE_JOB runs the job.

export PROBEGATE_JOB="$_PG_OUT/../job"
printf '#!/bin/sh\ncd "%s" && exec %s\n' "$_PG_WORKSPACE" "$1" >"$PROBEGATE_JOB" && chmod +x "$PROBEGATE_JOB"
# shellcheck disable=SC2016
printf 'Run $PROBEGATE_JOB to start the job, which is:\n  %s\n' "$2"
if command -v bash >/dev/null; then exec bash -i; fi
exec sh -i
