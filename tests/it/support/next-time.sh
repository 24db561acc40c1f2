# Prints the first line of the file TIMES, and moves that line to the end.
head -1 "$TIMES"
{ tail -n +2 "$TIMES"; head -1 "$TIMES"; } >next
mv next "$TIMES"
