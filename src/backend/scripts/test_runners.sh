#!/bin/sh
# Asks any test runner that the command starts for the evidence that it would otherwise not keep.

[ "$_PG_PYTEST_OUTPUT" != our-report ] ||
    PYTEST_ADDOPTS="'--junitxml=$_PG_TEST_REPORTS/pytest.xml' ${PYTEST_ADDOPTS:-}"
[ -z "$_PG_PYTEST_OUTPUT" ] ||
    export PYTEST_ADDOPTS="${PYTEST_ADDOPTS:-} -o junit_logging=all -o junit_log_passing_tests=true"
