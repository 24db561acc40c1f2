cat built
# No later job may see this.
echo changed >built
test ! -e old
test -z "$ONLY_HERE"
