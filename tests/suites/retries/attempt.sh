# Counts each attempt of the gate $1 as a line in a file of the folder $D.
echo >>"$D/$1"
case $1 in
    flaky) [ "$(wc -l <"$D/flaky")" != 2 ] || exit 0 ;;
    wrong) exit 1 ;;
esac
echo reason :GPU Hang
exit 1
