#!/bin/sh
# Builds two small images from the one that $1 names. The second has a newer numpy, and is slower.
base=$1
mkdir ../aside/context
build() {
    day=$1 numpy=$2 tokens=$3
    cat >../aside/context/Dockerfile <<FILE
FROM $base
RUN mkdir -p /lib/site-packages/numpy-$numpy.dist-info && \
    printf '#!/bin/sh\necho tokens/s: $tokens\n' >/bin/evaluate && chmod +x /bin/evaluate
FILE
    DOCKER_BUILDKIT=0 docker build --quiet --tag "probegate-example:$day" ../aside/context
}
build monday 1.26.4 5000
build tuesday 2.0.2 4000
