# The stand-in profiler runs this in its copy of a trace, to set the times of the kernels there.
# The GEMM takes 100 us times what the command in GEMM_TIME prints, and each other kernel takes
# 100 us times OTHER_TIME.
for file in */*kernel_trace.csv; do
    awk -F, -v OFS=, -v gemm="$(eval "$GEMM_TIME")" -v other="$OTHER_TIME" '
        NR > 1 { $(NF-11) = sprintf("%.0f", $(NF-12) + 100000 * ($0 ~ /Cijk_/ ? gemm : other)) }
        { print }' "$file" >timed && mv timed "$file"
done
eval "$FURTHER_EDIT"
