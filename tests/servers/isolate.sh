#!/usr/bin/env bash
# isolate.sh COMMAND...: runs COMMAND in a private network namespace that has only loopback,
# so that default ports are free and nothing reaches your own servers or the internet.
set -euo pipefail

fail() {
  echo "isolate.sh: $1" >&2
  exit 1
}

(($#)) || fail "usage: isolate.sh COMMAND..."
# Some distributions keep ip off an ordinary user's PATH.
ip=$(PATH=$PATH:/usr/sbin:/sbin command -v ip) || fail "ip is missing; install iproute2"
command -v unshare >/dev/null || fail "unshare is missing; install util-linux"

flags=-n
((EUID == 0)) || flags=-rn
unshare "$flags" true || fail "cannot make a network namespace; run as root, or allow user namespaces"

# shellcheck disable=SC2016 # The inner shell expands these.
exec unshare "$flags" sh -c '"$0" link set lo up && exec "$@"' "$ip" "$@"
