#!/bin/sh
# Builds two small images from the test image. The second has a newer numpy, and is slower.
mkdir ../aside/context
build() {
    day=$1 numpy=$2 tokens=$3
    cat >../aside/context/Dockerfile <<FILE
FROM $ROCM_IMAGE
RUN mkdir -p /lib/site-packages/numpy-$numpy.dist-info && \
    printf '#!/bin/sh\necho tokens/s: $tokens\n' >/bin/evaluate && chmod +x /bin/evaluate
FILE
    DOCKER_BUILDKIT=0 docker build --quiet --tag "probegate-example:$day" ../aside/context
}
build monday 1.26.4 5000
build tuesday 2.0.2 4000

# For `bisect`: a test that breaks on the night of 0406.
cat >run-tests <<'SCRIPT'
#!/bin/sh
if [ "$1" -lt 0406 ]; then echo all passed; else echo wrong result; fi
SCRIPT
chmod +x run-tests
