apiVersion: preclear.dev/v1
kind: ImagePolicyTest
approved:
  - __IMAGE__:1.0.0@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
cases:
  - name: a release that was approved for its provenance is admitted
    image: __IMAGE__:1.0.0@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
    expect: admit
  - name: any other digest is refused
    image: __IMAGE__:1.0.0@sha256:bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb
    expect: deny
    message: is not approved
  - name: a repository with a longer name is refused
    image: __IMAGE__-fork@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
    expect: deny
    message: matches no rule
