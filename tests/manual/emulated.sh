#!/bin/sh
# The emulator only runs its command, and the program prints a real emulator's report of a race.
cat >../aside/bin/rocjitsu <<'SCRIPT'
#!/bin/sh
shift 3
exec "$@"
SCRIPT
cp "$REPO/tests/captures/emulated/live/race-in-a-probe/stderr.log" race.log
printf '#!/bin/sh\ncat race.log\n' >reduce
chmod +x reduce ../aside/bin/rocjitsu
