apiVersion: preclear.dev/v1
kind: ImagePolicyTest
# Images with this prefix stand for that rule's, whichever registry you give it.
placeholders: {registry.example.com: allowed-registries}
cases:
  - name: an image from a listed registry is admitted
    image: registry.example.com/shop/web:v1
    expect: admit
  - name: an image from Docker Hub is refused
    image: nginx:1.27
    expect: deny
    message: matches no rule
  - name: a host that only starts like a listed one is refused
    image: registry.example.com.example.net/shop/web:v1
    expect: deny
    message: matches no rule
  - name: a Deployment is refused when it is applied
    image: nginx:1.27
    kind: Deployment
    expect: deny
    message: matches no rule
  - name: kube-system is not covered
    image: nginx:1.27
    namespace: kube-system
    expect: admit
