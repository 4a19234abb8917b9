apiVersion: preclear.dev/v1
kind: ImagePolicyTest
# Images with each prefix stand for that rule's, whichever registry you give it.
placeholders:
  registry.example.com/shop: shop
  registry.example.com/payments: payments
  registry.example.com/shared: shared
cases:
  - name: a team's image is admitted in its namespace
    image: registry.example.com/payments/api:v1
    namespace: payments
    expect: admit
  - name: and in one that starts with the team's name and a hyphen
    image: registry.example.com/shop/web:v1
    namespace: shop-preview
    expect: admit
  - name: another team's namespace refuses it
    image: registry.example.com/payments/api:v1
    namespace: shop
    expect: deny
    message: namespace
  - name: a namespace that only starts like the team's refuses it
    image: registry.example.com/shop/web:v1
    namespace: shopping
    expect: deny
    message: namespace
  - name: a shared image is admitted anywhere
    image: registry.example.com/shared/proxy:v1
    namespace: shop
    expect: admit
  - name: an image of no team is refused
    image: elsewhere.example.net/web:1.27
    namespace: shop
    expect: deny
    message: matches no rule
