#!/bin/sh
# A wheel cannot hold links, so ROCm installed by pip has libNAME.so.N and no libNAME.so. Without
# those, hipcc cannot link, and rocprofv3 can neither collect counters nor attach.
#
#   links.sh add       adds the links, so that the rest of a suite can run
#   links.sh report    writes links.xml, a test report that says whether they had to be added
set -eu

wheel=$(python3 -c 'import _rocm_sdk_core as core; print(core.__path__[0])' 2>/dev/null) || wheel=
# This is kept beside the links, since on a host target they outlive the run.
added=$wheel/links-added-by-probegate

# Prints each library that has no short name.
unlinked() {
    [ -n "$wheel" ] || return 0
    for library in "$wheel"/lib/*.so.* "$wheel"/lib/rocprofiler-sdk/*.so.*; do
        if [ -f "$library" ] && [ ! -e "${library%.so.*}.so" ]; then
            echo "$library"
        fi
    done
}

add() {
    unlinked | while read -r library; do
        link=${library%.so.*}.so
        if [ ! -e "$link" ]; then
            ln -sv "${library##*/}" "$link"
            echo "$link" >>"$added"
        fi
    done
}

report() {
    present=
    if [ -n "$(unlinked)" ]; then
        present='<failure message="some libraries still have no libNAME.so"/>'
    fi
    unrepaired='<skipped message="prepare had nothing to repair"/>'
    if [ -n "$wheel" ] && [ -s "$added" ]; then
        cat "$added"
        unrepaired="<failure message=\"prepare added $(($(wc -l <"$added"))) libNAME.so links, without which hipcc cannot link and rocprofv3 cannot collect counters\"/>"
    fi
    cat >links.xml <<REPORT
<testsuite name="links">
  <testcase classname="links" name="present">$present</testcase>
  <testcase classname="links" name="unrepaired">$unrepaired</testcase>
</testsuite>
REPORT
}

case ${1:-} in
    add) add ;;
    report) report ;;
    *) echo "usage: links.sh add|report" >&2 && exit 2 ;;
esac
