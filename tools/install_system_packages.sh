#!/bin/sh
# Installs the Debian packages whose programs or headers this machine lacks.
# Each argument is PROGRAM=PACKAGE or HEADER.h=PACKAGE.
set -eu

missing=""
for pair in "$@"; do
  case "${pair%=*}" in
    *.h) echo "#include <${pair%=*}>" | c++ -E -x c++ - >/dev/null 2>&1 ;;
    *) command -v "${pair%=*}" >/dev/null ;;
  esac && continue
  missing="$missing ${pair#*=}"
done
[ -n "$missing" ] || exit 0

if ! command -v apt-get >/dev/null; then
  echo "Install your system's equivalent of these Debian packages, then try again:$missing" >&2
  exit 1
fi
[ "$(id -u)" = 0 ] && as_root="" || as_root=sudo
echo "Installing$missing"
$as_root apt-get update -q
# shellcheck disable=SC2086
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -q --no-install-recommends $missing
