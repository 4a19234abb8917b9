apiVersion: apps/v1
kind: Deployment
metadata:
  name: cache
spec:
  selector:
    matchLabels: {app: cache}
  template:
    metadata:
      labels: {app: cache}
    spec:
      containers:
        - name: redis
          image: redis:7@sha256:4e4433ef3620b462332534e28a74a3b9ecdae03ec5f007ffaf5a97b0b2244c20
