//! Stand-ins for what a job downloads, laid out and summed as their makers publish them.

use super::Forge;
use crate::manual::Shell;

/// Preclear's own repository, and the commit of its release.
pub(crate) const UPSTREAM: &str = "Up.Stream/preclear";
pub(crate) const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";
pub(crate) const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Notes its secrets and its cache, leaves a mark in the cache, and runs the real program.
const PRECLEAR: &str = r#"#!/bin/sh
echo "$1 has: $(env | grep -oE '^(COSIGN_PASSWORD|PRECLEAR_[A-Z_]*(KEY|TOKEN|KUBECONFIG))=.' | cut -d= -f1 | sort | xargs)." >&2
if [ -n "$XDG_CACHE_HOME" ]; then
  mkdir -p "$XDG_CACHE_HOME/preclear/marks"
  echo "$1 finds: $(ls "$XDG_CACHE_HOME/preclear/marks" | xargs)." >&2
  touch "$XDG_CACHE_HOME/preclear/marks/$(git log -1 --format=%f)"
fi
exec "$HOME/bin/preclear" "$@"
"#;

/// It vouches for the archives that were there when the release was made, if it is asked as it must be.
const GH: &str = r#"#!/bin/sh
echo "gh $*"
grep -q "$(sha256sum <"$3" | cut -d' ' -f1)" "$(dirname "$0")/attested" || exit 1
case "$*" in *--source-digest*) echo "$*" | grep -q "source-digest COMMIT" ;; esac
"#;

const PUBLISH: &str = r#"
chmod +x bin/*
for machine in x86_64:amd64 aarch64:arm64; do
  arch=${machine#*:}
  mkdir -p "linux-$arch"
  for name in helm kubectl kustomize; do
    printf '#!/bin/sh\n# for %s\nexec "$HOME/bin/%s" "$@"\n' "$arch" "$name" >"linux-$arch/$name"
  done
  helm=files/get.helm.sh kubectl=files/dl.k8s.io/release/v1.34.3/bin/linux/$arch
  kustomize=files/github.com/kubernetes-sigs/kustomize/releases/download/kustomize/v5.8.1
  mkdir -p "$helm" "$kubectl" "$kustomize" "$RELEASE"
  tar -czf "$helm/helm-v4.2.0-linux-$arch.tar.gz" "linux-$arch/helm"
  (cd "$helm"; sha256sum "helm-v4.2.0-linux-$arch.tar.gz" >"helm-v4.2.0-linux-$arch.tar.gz.sha256sum")
  cp "linux-$arch/kubectl" "$kubectl"
  sha256sum <"$kubectl/kubectl" | head -c 64 >"$kubectl/kubectl.sha256"
  tar -czf "$kustomize/kustomize_v5.8.1_linux_$arch.tar.gz" -C "linux-$arch" kustomize
  "$ARCHIVE" "$RELEASE" bin/preclear "${machine%:*}-unknown-linux-gnu"
done
(cd "$kustomize"; sha256sum *.tar.gz >checksums.txt)
(cd "$RELEASE"; sha256sum *.tar.gz >SHA256SUMS)
cp "$RELEASE/SHA256SUMS" bin/attested
"#;

impl Forge {
    /// The folder on its disk that has the release's files.
    pub(crate) fn release(&self) -> String {
        let host = self.url().replace("http://", "");
        format!("files/{host}/{UPSTREAM}/releases/download/v{VERSION}")
    }

    /// `bin/` then has the stand-ins for `preclear` and `gh`.
    pub(crate) fn publish_downloads(&self, shell: &Shell) {
        self.disk
            .write("bin/preclear", PRECLEAR)
            .write("bin/gh", GH.replace("COMMIT", COMMIT));
        let archive = preclear_testkit::tools::root().join("scripts/release/archive");
        let (disk, release) = (self.disk.root(), self.release());
        let script = format!("cd {disk:?}; RELEASE={release:?} ARCHIVE={archive:?}\n{PUBLISH}");
        shell.run(&script).exits(0);
    }
}
