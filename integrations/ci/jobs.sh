# shellcheck shell=bash
# The CI jobs, which are the same on GitHub and GitLab. Each runs at the top of a checkout.

# shellcheck source=git.sh
source "$(dirname "${BASH_SOURCE[0]}")/git.sh"

# Only the one command that needs a secret is given it.
export -n COSIGN_PASSWORD PRECLEAR_KUBECONFIG PRECLEAR_PUSH_TOKEN PRECLEAR_READ_TOKEN PRECLEAR_SIGNING_KEY

declare -r policy=${PRECLEAR_POLICY:-preclear.yaml}
declare -a arguments target=()
read -r -d '' -a arguments <<<"${PRECLEAR_ARGUMENTS:-}" || true
[[ -z ${PRECLEAR_TARGET:-} ]] || target=("--target=$PRECLEAR_TARGET")

declare scratch
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
# The file that the Markdown for a reviewer is added to.
declare summary=$scratch/summary.md

# fail STATUS MESSAGE
fail() {
  echo "error: $2" >&2
  exit "$1"
}

# run_sync FLAG...
run_sync() {
  preclear sync "--policy=$policy" --format markdown "$@" "${arguments[@]}" | tee -a "$summary"
}

# sign FLAG...: a sync that may sign.
sign() (
  export COSIGN_PASSWORD
  case ${PRECLEAR_SIGNING_KEY:-} in
    "") run_sync "$@" ;;
    keyless) run_sync --keyless "$@" ;;
    # Only a KMS URI has this form, so no private key reaches a command line.
    +([a-z0-9])://* | pkcs11:*) run_sync "--signing-key=$PRECLEAR_SIGNING_KEY" "$@" ;;
    *)
      export PRECLEAR_SIGNING_KEY
      run_sync --signing-key env://PRECLEAR_SIGNING_KEY "$@"
      ;;
  esac
)

connect() {
  [[ -n ${PRECLEAR_KUBECONFIG:-} ]] || return 0
  export KUBECONFIG=$scratch/kubeconfig
  printf '%s\n' "$PRECLEAR_KUBECONFIG" >"$KUBECONFIG"
}

# check_job BASE_BRANCH COMMIT: judges the result of merging the commit.
check_job() {
  local -r base=refs/remotes/origin/$1
  local -i status=0
  fetch_branch "$1"
  switch_to "$base"
  merge "$2"
  run_sync --check --base "$base" || status=$?
  ((status != 1)) || echo "If the sync job has failed too, its log says why it could not approve the change." >&2

  git worktree add --quiet --detach "$scratch/base" "$base"
  # `diff` takes a policy that is absent for a new one only if its folder is there.
  mkdir -p "$(dirname "$scratch/base/$policy")"
  echo >>"$summary"
  # A change that mends a broken policy must be able to merge.
  preclear diff "$scratch/base/$policy" "./$policy" --format markdown >>"$summary" ||
    echo "The policies could not be compared, so read the change to them yourself." >>"$summary"
  git worktree remove --force "$scratch/base"
  return "$status"
}

# lacks_policy_of BASE: whether the base has changed a policy or a key since the branch left it.
lacks_policy_of() {
  ! git diff --quiet "HEAD...$1" -- ":(literal)$policy" '*.pub' '*.pem' '*.crt'
}

# sync_job BASE_BRANCH BRANCH COMMIT: adds approvals and pins to a branch. It runs none of its
# files, and `--base` signs nothing new if it loosens the policy. The base is fetched already.
sync_job() {
  local -r base=refs/remotes/origin/$1
  switch_to "$3"
  # Otherwise it would lack a revocation, or be approved under rules that have changed.
  if lacks_policy_of "$base"; then
    merge "$base"
  fi
  sign --base "$base"
  commit "Approve and pin"
  push "$2" "$3"
}

# live_job BRANCH: if the branch moves meanwhile, the work is done again on top of it.
live_job() {
  local start
  local -i attempt
  connect
  for attempt in 1 2 3; do
    fetch_branch "$1"
    start=$(git rev-parse "refs/remotes/origin/$1")
    switch_to "$start"
    sign --live "${target[@]}"
    commit "Approve what is new in registries and clusters"
    push "$1" "$start" && break
    ((attempt < 3)) || fail 1 "$1 took no push in three tries, so nothing was applied."
  done
  [[ ${PRECLEAR_GITOPS:-} == true ]] || preclear apply "--policy=$policy" "${target[@]}"
}

apply_job() {
  connect
  preclear apply "--policy=$policy" "${target[@]}" "${arguments[@]}"
}

verify_job() {
  preclear verify "--policy=$policy" "${arguments[@]}"
}

# Starts from an empty cache, so that it holds only what the branch uses now.
cache_job() {
  rm -rf "${XDG_CACHE_HOME:?}/preclear"
  mkdir -p "$XDG_CACHE_HOME/preclear"
  # One team's broken source must not cost the others their cache.
  run_sync --check || echo "The check fails on this branch. What it rendered is kept."
}
