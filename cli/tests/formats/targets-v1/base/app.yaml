apiVersion: apps/v1
kind: Deployment
metadata: {name: api}
spec:
  selector:
    matchLabels: {app: api}
  template:
    metadata:
      labels: {app: api}
    spec:
      containers:
        - name: app
          image: r.test/api:v1@sha256:acaf1e40a56259ce389c9283860fea5ea06b905811566e85c559ae2296f22b75
