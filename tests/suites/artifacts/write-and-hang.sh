trap '' TERM
sh write.sh
sleep 60
