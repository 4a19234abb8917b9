# It has the team's repository and tag, and a digest that nobody approved.
apiVersion: v1
kind: Pod
metadata:
  name: impostor
spec:
  containers:
    - name: web
      image: ghcr.io/acme/web:v1@sha256:aa77a43d7dc3b141edd4fe9eae38b5fbbcdd99fae2769426f2396854e2ff7b75
