# shellcheck shell=bash
# Fetches, checks out and pushes for the CI jobs. No token reaches a file or a command line.

# Set by `use_repository`. A login is USER:TOKEN.
declare server remote read_login push_login

# configure_git KEY VALUE: for this process and all that it starts.
configure_git() {
  local -ri count=${GIT_CONFIG_COUNT:-0}
  export "GIT_CONFIG_KEY_$count=$1" "GIT_CONFIG_VALUE_$count=$2" GIT_CONFIG_COUNT=$((count + 1))
}

# use_repository SERVER PATH READ_LOGIN PUSH_LOGIN
use_repository() {
  server=$1 remote=$1/$2.git read_login=$3 push_login=$4
  # Git LFS would fail for lack of a login, and a pull request can choose its server.
  export GIT_LFS_SKIP_SMUDGE=1 GIT_TERMINAL_PROMPT=0
  # A pull request's files must not become Git's hooks or settings.
  configure_git core.hooksPath /dev/null
  configure_git safe.bareRepository explicit
  configure_git user.name Preclear
  configure_git user.email preclear@noreply.invalid
}

# git_as LOGIN ARGUMENT...: the login goes to this server alone, whatever a submodule's address is.
git_as() (
  local -r host=${server#*://}
  configure_git "http.$server/.extraHeader" "Authorization: Basic $(printf %s "$1" | base64 -w0)"
  configure_git "url.$server/.insteadOf" "git@$host:"
  configure_git "url.$server/.insteadOf" "ssh://git@$host/"
  git "${@:2}"
)

# fetch REFSPEC...: with the whole history, since `--base` looks for where a change began.
fetch() {
  local -a flags=(--quiet --prune --no-recurse-submodules)
  [[ $(git rev-parse --is-shallow-repository) == false ]] || flags+=(--unshallow)
  git_as "$read_login" fetch "${flags[@]}" "$remote" "$@"
}

# fetch_branch NAME: it is then refs/remotes/origin/NAME.
fetch_branch() {
  fetch "+refs/heads/$1:refs/remotes/origin/$1"
}

update_submodules() {
  git submodule --quiet sync --recursive
  git_as "$read_login" submodule --quiet update --init --recursive --force --checkout
}

# switch_to COMMIT: leaves nothing of what was checked out before.
switch_to() {
  git checkout --quiet --force --detach "$1"
  git clean --quiet -ffdx
  update_submodules
}

# merge COMMIT
merge() {
  git merge --quiet --no-ff --no-edit "$1" ||
    fail 1 "the change conflicts with its base branch. Merge that branch into it, and push."
  # Git leaves the files of a submodule that the merge has removed.
  git clean --quiet -ffdx
  update_submodules
}

# commit MESSAGE: all that has changed, if anything has.
commit() {
  git add --all
  git diff --cached --quiet || git commit --quiet --message "$1"
}

# push BRANCH COMMIT: only if the branch is still at that commit, so none is overwritten or made anew.
push() {
  [[ $(git rev-parse HEAD) != "$2" ]] || return 0
  [[ -n ${push_login#*:} ]] ||
    fail 2 "there is something to push, and no token. Set the secret PRECLEAR_PUSH_TOKEN."
  git_as "$push_login" push --force-with-lease="refs/heads/$1:$2" "$remote" "HEAD:refs/heads/$1"
}
