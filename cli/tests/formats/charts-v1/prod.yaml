# Production's values.
image:
  tag: v1@sha256:f1430dfbb88aa0ea9e045a14518b843ea4f67e84b64fc1468ebf1aa9b33ddf23 # preclear: follows the chart's tag, now v1
