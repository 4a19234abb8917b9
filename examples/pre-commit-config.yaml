# Save as .pre-commit-config.yaml. The hooks need `preclear` on PATH, and no key or image registry.
repos:
  - repo: https://git.example.com/your/preclear.git
    rev: replace-with-a-commit
    hooks:
      # With a Target. Leave it out where CI signs, since a new tag fails it until `sync` has run.
      - id: preclear-sync
      # Without a Target.
      - id: preclear-pin
        args: [manifests/]
      - id: preclear-check
        args: [manifests/]
      - id: preclear-compile
        args: [--output, cluster/policy]
