# Puts the secret in a file, in that file's name, and in a kernel's name.
echo "$TOKEN" >"$TOKEN.txt"
escaped=$(echo "$TOKEN" | sed 's/&/\\&/')
sed -i "s/Cijk_/$escaped/" host/*kernel*
