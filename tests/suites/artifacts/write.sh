mkdir -p logs/deep
printf 'a\377\0\r\n' >logs/deep/x.bin
chmod 750 logs/deep/x.bin
echo >no.txt
