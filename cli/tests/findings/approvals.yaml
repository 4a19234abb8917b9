image-refused:
  before:
    - say: A manifest takes an image that nobody has signed.
    - {file: manifests/web.yaml, from: "image: ghcr.io/acme/web:v1", to: "image: ghcr.io/acme/web:unsigned"}
    - run: preclear sync --signing-key keys/gate.key
  after:
    - {file: manifests/web.yaml, from: "image: ghcr.io/acme/web:unsigned", to: "image: ghcr.io/acme/web:v2"}

could-not-verify:
  before:
    - say: The registry is down.
      script: touch ../registry-is-down
    - {file: manifests/web.yaml, from: "image: ghcr.io/acme/web:v1", to: "image: ghcr.io/acme/web:v2"}
    - run: preclear sync --signing-key keys/gate.key --retries 0
  after:
    - say: Wait until the registry is back.
      script: rm ../registry-is-down

verifier-warning:
  before:
    - say: Docker's configuration names a credential helper that is not installed. The image is public, so it is read without a login.
      script: |
        touch ../registry-wants-a-token
        echo 'export DOCKER_CONFIG=$PWD/.docker' > .env
    - file: .docker/config.json
      text: |
        {"credsStore": "keyring"}
    - run: preclear verify
  after:
    - say: Install the helper, or take it out of the configuration.
    - {file: .docker/config.json, from: '{"credsStore": "keyring"}', to: "{}"}

no-evidence:
  before:
    - say: The rule has no signer, and the records are rebuilt because their sign-offs are lost. Nothing shows that these digests were ever meant to be approved.
    - {file: preclear.yaml, from: "      signedBy: [release]\n", to: ""}
    - run: |
        rm -r approvals/production/_sign-offs
        preclear approve --reverify --accept-unsigned --signing-key keys/gate.key
  after:
    - say: Read the list, and revoke any digest that you do not know. The records are now signed, so the warning does not come again.
    - instead: preclear sync

not-promoted:
  before:
    - say: Production takes only what staging has approved for a day, and staging has just approved `v2`.
    - file: staging.yaml
      text: |
        apiVersion: preclear.dev/v1
        kind: ImagePolicy
        metadata: {name: staging}
        spec:
          signers: {gate: {key: keys/gate.pub}}
          approvers: [gate]
          rules: [{name: ours, images: ["ghcr.io/acme/**"]}]
    - file: preclear.yaml
      from: "      signedBy: [release]"
      to: "      signedBy: [release]\n      promotedFrom: {policy: staging, after: 24h}"
    - run: preclear approve -p staging.yaml --image ghcr.io/acme/web:v2 --signing-key keys/gate.key
    - run: preclear verify -p staging.yaml -p preclear.yaml --image ghcr.io/acme/web:v2
  after:
    - say: Wait for a day, or do without the wait.
    - {file: preclear.yaml, from: "promotedFrom: {policy: staging, after: 24h}", to: "promotedFrom: {policy: staging}"}

tag-mismatch:
  before:
    - say: The tag was raised, and the digest beside it is still that of `v1`.
    - {file: manifests/web.yaml, from: "image: ghcr.io/acme/web:v1", to: "image: ghcr.io/acme/web:v2"}
    - run: preclear check manifests/
  after:
    - run: preclear sync --signing-key keys/gate.key

invalid-lock:
  before:
    - say: An approver has signed a lock in a format that this release does not know.
      script: cp ../locks/unknown/* .
    - run: preclear sync
  after:
    - say: Upgrade Preclear, or delete the lock and have `sync` approve what the sources use.
    - run: rm preclear.lock preclear.lock.sigstore.json

lock-missing:
  before:
    - say: The folder of records is gone, although the compiled policy has approvals.
    - run: rm -r approvals
    - run: preclear compile -o cluster/policy
  after:
    - run: git restore approvals

lock-untrusted:
  before:
    - say: The project has a lock from an earlier release, and someone has edited it.
      script: cp ../locks/sound/* . && git add --all && git commit -m Lock
    - {file: preclear.lock, from: "- v0", to: "- v9"}
    - run: preclear sync
  after:
    - run: git restore preclear.lock

record-untrusted:
  before:
    - say: Someone has edited a record.
    - run: sed -i 's/- v1/- v2/' approvals/production/ghcr.io/acme/web/*.yaml
    - run: preclear sync --signing-key keys/gate.key
  after:
    - run: rm approvals/production/ghcr.io/acme/web/*.yaml

approval-stale:
  before:
    - say: The rule asks for more than it did when the image was approved.
    - file: preclear.yaml
      from: "      signedBy: [release]"
      to: "      signedBy: [release]\n      imageConfig: {where: config.os == 'linux'}"
    - run: preclear compile -o cluster/policy
  after:
    - run: preclear sync --signing-key keys/gate.key

no-approvals:
  before:
    - say: The policy was renamed, and approvals count only for the name that they were made under.
    - {file: preclear.yaml, from: "metadata: {name: production}", to: "metadata: {name: live}"}
    - run: preclear compile -o out
  after:
    - run: preclear sync --signing-key keys/gate.key

cannot-sign:
  before:
    - say: There is a new image to approve, and no key was given.
    - {file: manifests/web.yaml, from: "image: ghcr.io/acme/web:v1", to: "image: ghcr.io/acme/web:v2"}
    - run: preclear sync
  after:
    - instead: preclear sync --signing-key keys/gate.key

needs-migrating:
  before:
    - say: The project has a lock from an earlier release, whose entries would have to be signed again.
      script: cp ../locks/sound/* .
    - run: preclear approve --reverify --signing-key keys/gate.key
  after:
    - run: preclear migrate --signing-key keys/gate.key

concurrent-run:
  before:
    - say: You save a manifest in your editor while `sync` is verifying the image that it is about to pin there.
      script: echo "$PWD/manifests/web.yaml" > ../edit-during-the-next-request
    - {file: manifests/web.yaml, from: "image: ghcr.io/acme/web:v1", to: "image: ghcr.io/acme/web:v2"}
    - run: preclear sync --signing-key keys/gate.key
  after:
    - say: Leave the files alone while it runs.
