image:
  repository: r.test/worker
  tag: ""
