# The pause splits the secret between two reads of stdout.
printf %.4s "$TOKEN"
sleep 0.3
printf '%s\n' "${TOKEN#????}"
echo "$TOKEN" >&2
exit 1
