#!/bin/sh
# The stand-in profiler returns a real trace, in which the GEMM is given 1 ms, or 1.2 ms on nightly.
printf '#!/bin/sh\n' >bench
chmod +x bench
cat >../aside/bin/set-times <<'SCRIPT'
#!/bin/sh
nanoseconds=1000000
[ "$BUILD" != nightly ] || nanoseconds=1200000
for trace in */*kernel_trace.csv; do
    awk -F, -v OFS=, -v time="$nanoseconds" '/Cijk_/ { $(NF-11) = sprintf("%.0f", $(NF-12) + time) } 1' "$trace" >timed
    mv timed "$trace"
done
SCRIPT
chmod +x ../aside/bin/set-times
echo 'export CAPTURE=matmul EDIT_TRACE=set-times' >../aside/env
