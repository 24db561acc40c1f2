#!/bin/sh
# Libraries that the real hipcc built. `make` only copies one of them.
libraries=$REPO/tests/captures/code-objects
mkdir old new
cp "$libraries/hip-6.4/libtiny-gfx90a-gfx942-compressed.so" old/libtiny.so
cp "$libraries/hip-7.2/libtiny-gfx942.so" new/libtiny.so
printf 'build/libtiny.so:\n\t@install -D new/libtiny.so $@\n' >Makefile
