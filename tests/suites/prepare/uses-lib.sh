! sh "$HOME/installed" | grep bad && ! grep bad link
