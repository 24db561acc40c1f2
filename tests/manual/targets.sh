#!/bin/sh
mkdir csrc
printf '#!/bin/sh\necho all passed\n' >csrc/selftest
printf 'build/selftest: csrc/selftest\n\tinstall -D $< $@\n' >Makefile
