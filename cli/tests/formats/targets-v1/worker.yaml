replicas: 1
image:
  tag: v1@sha256:c7ef877fb782038408fc3017bd838de55da861fd68bb73264674cb6ec24fd604 # preclear: follows the chart's tag, now v1
