# `p` and `g` put their secret wherever they can. `other` must not get it.
probes:
  p:
    run: [sh, leak-into-logs.sh]
    env:
      TOKEN: { from_env: MY_TOKEN }
      CAPTURE: matmul
      EDIT_TRACE: sh "$OLDPWD/leak-into-trace.sh"
gates:
  g:
    run: [sh, leak-into-junit.sh]
    env: { TOKEN: { from_env: MY_TOKEN } }
    expect: { junit: { path: r.xml } }
  other:
    run: [sh, -c, 'test -z "$TOKEN$MY_TOKEN"']
    unproven: why
