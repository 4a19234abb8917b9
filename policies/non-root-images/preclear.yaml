# Admit images that are built to run as a numbered user other than root.
#
# Replace registry.example.com. A Pod's `runAsUser` overrides the image, so keep Pod Security too.
apiVersion: preclear.dev/v1
kind: ImagePolicy
metadata:
  name: non-root-images
spec:
  signers:
    gate: {key: keys/gate.pub}
  approvers: [gate]
  rules:
    - name: non-root-images
      images: ["registry.example.com/**"]
      imageConfig:
        # A name is not enough: the image's own /etc/passwd could give it the number 0.
        where: config.config.?User.orValue("").matches("^[1-9][0-9]{0,8}(:.*)?$")
