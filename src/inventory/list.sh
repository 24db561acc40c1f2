#!/bin/sh
# Prints what is installed in an image, in the sections that parse.rs reads. It stays on the image's
# own file system, so it reads no mount.

section() {
    printf '\n== %s\n' "$1"
}

has() {
    command -v "$1" >/dev/null && return
    section lacks
    echo "$1"
    return 1
}

if has env; then
    section env
    env
fi

if [ -r /var/lib/dpkg/status ] && has cat; then
    section dpkg
    cat /var/lib/dpkg/status
elif [ -r /lib/apk/db/installed ] && has cat; then
    section apk
    cat /lib/apk/db/installed
elif command -v rpm >/dev/null; then
    section rpm
    rpm -qa --qf '%{NAME} %{VERSION}-%{RELEASE}\n'
fi

has find || exit 0
section paths
find / -xdev \( -name '*.dist-info' -o -name '*.egg-info' \) -prune -print -o -path '*/conda-meta/*.json' -print

find / -xdev -type f -name therock_manifest.json | while IFS= read -r manifest; do
    section therock
    cat "$manifest"
done

has sha256sum || exit 0
section libraries
find / -xdev -type f \( -name '*.so' -o -name '*.so.*' -o -name '*.kpack' \) ! -name 'librocks*' \
    \( -path '/opt/rocm*' -o -path '*/_rocm_sdk*' -o -name '*.kpack' -o -name 'libamd_*' -o -name 'libamdhip*' \
    -o -name 'libhsa*' -o -name 'libhip*' -o -name 'libroc*' -o -name 'librccl*' -o -name 'libMIOpen*' \) \
    -exec sha256sum {} +

# find fails if there is any folder that it may not read.
exit 0
