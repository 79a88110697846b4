#!/usr/bin/env bash
# Builds the last release from the Git history, for the tests that compare today's code with it.
# Prints the directory that holds its source and its binary `unmoor`. That is beside the tools, so it is built once.
set -euo pipefail
cd "$(dirname "$0")/.."

release=$(<deploy/last-release)
directory=$(dirname "$(deploy/install-tools.sh)")/releases/$release

if [[ ! -x $directory/unmoor ]]; then
  if ! git cat-file -e "$release^{commit}" 2>/dev/null; then
    echo "build-release: this clone lacks the released commit $release. Run: git fetch --unshallow" >&2
    exit 1
  fi
  echo "Building the release $release into $directory" >&2
  rm -rf "$directory"
  mkdir -p "$directory"
  git archive "$release" | tar -x -C "$directory"
  # A target directory that is shared with today's code would mix up the two, since their crates have the same names.
  (cd "$directory" && CARGO_TARGET_DIR=target CARGO_INCREMENTAL=0 cargo build --locked --bin unmoor >&2)
  mv "$directory/target/debug/unmoor" "$directory/unmoor"
  rm -rf "$directory/target"
fi
echo "$directory"
