apiVersion: preclear.dev/v1
kind: ImagePolicyTest
# Images with this prefix stand for that rule's, whichever registry you give it.
placeholders: {registry.example.com: slsa-provenance}
# The cases take these as approved. `preclear approve` is what checks the evidence.
approved:
  - registry.example.com/shop/web:v1@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
cases:
  - name: a digest that was approved for its provenance is admitted
    image: registry.example.com/shop/web:v1@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
    expect: admit
  - name: any other digest is refused
    image: registry.example.com/shop/web:v1@sha256:bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb
    expect: deny
    message: is not approved
  - name: an approval holds for its own repository only
    image: registry.example.com/shop/cart@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
    expect: deny
    message: is not approved
  - name: a bare tag is refused
    image: registry.example.com/shop/web:v1
    kind: Deployment
    expect: deny
    message: has no digest
  - name: another registry is refused
    image: elsewhere.example.net/web@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
    expect: deny
    message: matches no rule
