#!/bin/sh
# The default health check. It sees one GPU, and exits 77 if it has no way to check it. Its arguments
# are the words of errors that say nothing of the GPU, such as code that was built for another.
if command -v python3 >/dev/null; then
    python3 -c '
import sys
try:
    import torch
except Exception:
    sys.exit(77)
if not torch.version.hip:
    sys.exit(77)
try:
    ones = torch.ones(1 << 20, device="cuda")
    sys.exit(0 if (ones + ones).sum().item() == 2 << 20 else 1)
except RuntimeError as error:
    if any(words in str(error) for words in sys.argv[1:]):
        sys.exit(77)
    raise
' "$@"
    status=$?
    [ "$status" = 77 ] || exit "$status"
fi
command -v rocminfo >/dev/null || exit 77
# rocminfo finishes even on a GPU on which every kernel hangs.
echo "probegate: no kernel is launched"
case $(rocminfo) in
*"Device Type:"*GPU*) exit 0 ;;
*) exit 1 ;;
esac
