#!/bin/sh
# Checks out the health scripts below $FOLDER at the commit $REVISION of $REPOSITORY into $TARGET, and no other file.
set -eu
git init --quiet "$TARGET"
cd "$TARGET"
git config remote.origin.url "$REPOSITORY"
git sparse-checkout set --no-cone "/$FOLDER/**/health.lua"
timeout 300 git fetch --quiet --depth 1 --filter blob:none origin "$REVISION"
timeout 300 git checkout --quiet --force FETCH_HEAD
