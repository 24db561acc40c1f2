echo
if grep -qr probe_region "$1"; then scope="region 'probe_region' (2 of 3), 2"; else scope="ALL kernels, 3"; fi
echo "rocprofv3 kernel profile ($scope kernel dispatch(es), sorted by duration):"
