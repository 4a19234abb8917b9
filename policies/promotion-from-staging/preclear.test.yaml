apiVersion: preclear.dev/v1
kind: ImagePolicyTest
# Images with this prefix stand for that rule's, whichever registry you give it.
placeholders: {registry.example.com: signed}
# The cases take these as approved under both policies. `preclear sync` is what checks the day in staging.
approved:
  - registry.example.com/shop/web:v1@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
cases:
  - name: staging admits a digest that it approved
    image: registry.example.com/shop/web:v1@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
    namespace: staging
    expect: admit
  - name: staging refuses any other digest
    image: registry.example.com/shop/web:v2@sha256:bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb
    namespace: staging
    expect: deny
    message: is not approved
  - name: production admits a digest that was promoted
    image: registry.example.com/shop/web:v1@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
    expect: admit
  - name: production refuses any other digest
    image: registry.example.com/shop/web:v2@sha256:bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb
    expect: deny
    message: is not approved
