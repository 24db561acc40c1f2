! grep -r BAD --include=*.py . 2>/dev/null && ! find . -name '*.py' | xargs grep -H BAD /dev/null
