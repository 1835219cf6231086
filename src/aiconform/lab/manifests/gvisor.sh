#!/bin/sh
# Debian has gVisor without its shim. So each container is a gVisor sandbox of its own, and runc keeps the pod's pause.
case " $* " in *" create "*)
  [ -e $faults/sandbox-is-runc ] && exec setarch --uname-2.6 runc "$@" # under another kernel release
  $hook $handler "$@" || exit
esac
for word; do
  [ -f "/run/node/sandboxed-$word" ] && exec runsc --ignore-cgroups --overlay2=none "$@"
done
exec runc "$@"
