apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: app
          image: r.test/web:v2@sha256:c12ffc0aa5a62f8e7120b0c222600a764b4eda59a649411ce07d834f9b2ecfce
