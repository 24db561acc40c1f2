#!/bin/sh
# Asks any test runner that the command starts for the evidence that it would otherwise not keep.

[ -z "$_PG_PYTEST_LOGGING" ] ||
    export PYTEST_ADDOPTS="${PYTEST_ADDOPTS:-} -o junit_logging=all -o junit_log_passing_tests=true"

# pytest finds the plugin by an entry point, so nothing fails if a script replaces PYTHONPATH.
if [ -n "$_PG_PYTEST_PLUGIN" ]; then
    pg_plugin=$_PG_SCRATCH/pytest
    pg_about=$pg_plugin/probegate_output-0.dist-info
    if mkdir -p "$pg_about" "$_PG_TEST_REPORTS/pytest" 2>/dev/null &&
        ln -sfn "$_PG_TEST_REPORTS/pytest" "$pg_plugin/output"; then
        printf '%s' "$_PG_PYTEST_PLUGIN" >"$pg_plugin/probegate_output.py"
        printf 'Name: probegate-output\nVersion: 0\n' >"$pg_about/METADATA"
        printf '[pytest11]\nprobegate_output = probegate_output\n' >"$pg_about/entry_points.txt"
        export PYTHONPATH="${PYTHONPATH:+$PYTHONPATH:}$pg_plugin"
    fi
fi

# GoogleTest aborts if it cannot write its report.
if [ -n "$_PG_GOOGLETEST_REPORTS" ] && [ -z "${GTEST_OUTPUT:-}" ] && [ -w "$_PG_OUT" ]; then
    export GTEST_OUTPUT="xml:$_PG_TEST_REPORTS/googletest/"
fi
