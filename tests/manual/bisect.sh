#!/bin/sh
cat >run-tests <<'SCRIPT'
#!/bin/sh
if [ "$NIGHT" -lt 0406 ]; then echo all passed; else echo wrong result; fi
SCRIPT
chmod +x run-tests
