self-hosted-runner:
  labels: [gfx942]
