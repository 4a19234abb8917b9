apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      initContainers:
        - name: migrate
          image: ghcr.io/acme/migrate:v1@sha256:e18e341f0bb2ef75ec006d5d6a9b7d07a3def31756395d5f2403f3cde9968f12
      containers:
        - name: web
          image: ghcr.io/acme/web:v1
