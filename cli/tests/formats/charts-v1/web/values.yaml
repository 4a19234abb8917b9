image:
  repository: r.test/web
  tag: ""
