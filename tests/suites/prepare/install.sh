echo $RANDOM$$ >built
rm -r old
# Both of these name the workspace by its full path, as an editable install does.
echo "cat $PWD/lib" >"$HOME/installed"
ln -s "$PWD/lib" link
