apiVersion: v1
kind: Namespace
metadata:
  labels:
    env: prod
  name: shop
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cache
  namespace: shop
spec:
  selector:
    matchLabels:
      app: cache
  template:
    metadata:
      labels:
        app: cache
    spec:
      containers:
      - image: redis:7@sha256:4e4433ef3620b462332534e28a74a3b9ecdae03ec5f007ffaf5a97b0b2244c20
        name: redis
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: shop
spec:
  replicas: 3
  selector:
    matchLabels:
      app: web
  template:
    metadata:
      labels:
        app: web
    spec:
      containers:
      - image: ghcr.io/acme/web:v1@sha256:431a7a31085474c6b5d527288ad15e85ff6dc0074568f4552bc8d33310657d18
        name: web
      initContainers:
      - image: ghcr.io/acme/migrate:v1@sha256:e18e341f0bb2ef75ec006d5d6a9b7d07a3def31756395d5f2403f3cde9968f12
        name: migrate
