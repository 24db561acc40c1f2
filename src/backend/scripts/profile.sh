#!/bin/sh
# Runs the command under rocprofv3, or attaches rocprofv3 to it. Then runs any tool to audit.

mkdir -p "$_PG_TRACE" "$_PG_HIP_LOGS" "$_PG_SCRATCH"
chmod a+rwx "$_PG_TRACE" "$_PG_HIP_LOGS" "$_PG_SCRATCH"
[ -z "$_PG_PASSES" ] || printf '%s\n' "$_PG_PASSES" >"$_PG_PASSES_FILE"

# Or the profiler needs to write in the workload's current folder.
# See https://github.com/ROCm/rocm-systems/pull/10087.
export ROCPROF_TMPDIR="${ROCPROF_TMPDIR:-$_PG_SCRATCH}"

# Each process that starts HIP then writes a log of its own, by which an untraced one is found.
# 2064 asks for the lines about starting and about queues. Whatever else was asked for is kept.
ask_for_hip_logs() {
    case ${AMD_LOG_MASK:-} in
    '' | 0* | *[!0-9]*) pg_mask=0 ;;
    *) pg_mask=$AMD_LOG_MASK ;;
    esac
    case ${AMD_LOG_LEVEL:-} in
    [3-9]) [ -n "${AMD_LOG_MASK:-}" ] || pg_mask=2147483647 ;;
    *) AMD_LOG_LEVEL=3 ;;
    esac
    export AMD_LOG_LEVEL AMD_LOG_MASK=$((pg_mask | 2064)) AMD_LOG_LEVEL_FILE="$_PG_HIP_LOGS/hip"
    # From HIP 7.13 a log file would start a thread, with which a forked child hangs at exit.
    export AMD_LOG_ASYNC=0
}

run_profiled() {
    ask_for_hip_logs
    eval "exec $_PG_PROFILER -- \"\$@\""
}

# Some releases go on writing after the detach.
wait_for_the_files() {
    pg_before=
    while pg_now=$(ls -lR "$_PG_TRACE") && [ "$pg_now" != "$pg_before" ] && [ $((pg_waits += 1)) -le 60 ]; do
        pg_before=$pg_now
        sleep 0.5
    done
}

# When the workload exits, ROCm 7 writes some files again with nearly no rows. The first are kept.
# See https://github.com/ROCm/rocm-systems/pull/8202.
restore_the_files() (
    cd "$_PG_SCRATCH/detached" || exit
    find . -type f | while IFS= read -r file; do
        cmp -s "$file" "$_PG_TRACE/$file" || echo "${file##*/}" >>"$_PG_ATTACH_REWRITTEN"
    done
    cp -R . "$_PG_TRACE"
)

run_attached() {
    (ask_for_hip_logs && export ROCP_TOOL_ATTACH=1 && exec "$@") &
    pg_workload=$! pg_waits=0
    sleep "$_PG_ATTACH_AFTER" || return
    eval "$_PG_PROFILER --attach $pg_workload" >"$_PG_ATTACH_LOG" 2>&1
    pg_status=$? pg_state=ended
    if kill -0 "$pg_workload" 2>/dev/null; then pg_state=running; fi
    echo "$pg_status $pg_state" >"$_PG_ATTACH_STATUS"
    wait_for_the_files
    cp -R "$_PG_TRACE" "$_PG_SCRATCH/detached"
    wait "$pg_workload"
    pg_status=$?
    restore_the_files
    return "$pg_status"
}

# The tool gets a copy, so that it cannot change the evidence.
copy_the_trace() {
    rm -rf "$_PG_TRACE_COPY" && cp -R "$_PG_TRACE" "$_PG_TRACE_COPY"
}

# CSV has a file of markers. In a database, their category and their messages' key are overwritten
# with words of the same length, so that it still opens.
remove_the_markers() {
    find "$_PG_TRACE_COPY" -type f -name '*marker*' -exec rm -f {} \;
    LC_ALL=C find "$_PG_TRACE_COPY" -type f -name '*.db' \
        -exec sed -i 's/MARKER_/ERASED_/g; s/"message"/"removed"/g' {} \;
}

audit() {
    copy_the_trace || return
    (eval "exec $_PG_REPORT") >"$_PG_REPORT_STDOUT" 2>"$_PG_REPORT_STDERR"
    echo $? >"$_PG_REPORT_STATUS"
    copy_the_trace && remove_the_markers || return
    (eval "exec $_PG_REPORT") >"$_PG_CONTROL_STDOUT" 2>"$_PG_CONTROL_STDERR"
    echo $? >"$_PG_CONTROL_STATUS"
}

[ -n "$_PG_ATTACH_AFTER$_PG_REPORT" ] || run_profiled "$@"

# TERM reaches the workload directly. We outlast it, to put the trace in order.
pg_stopping=
trap 'pg_stopping=yes' TERM
if [ -n "$_PG_ATTACH_AFTER" ]; then run_attached "$@"; else (run_profiled "$@"); fi
pg_exit=$?
if [ -n "$_PG_REPORT" ] && [ -z "$pg_stopping" ]; then audit; fi
exit "$pg_exit"
