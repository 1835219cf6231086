#!/bin/sh
# Debian has gVisor without its shim. So each container is a gVisor sandbox of its own, and runc keeps the pod's pause.
case " $* " in *" create "*)
  [ -e $faults/sandbox-is-runc ] && exec setarch --uname-2.6 runc "$@" # under another kernel release
  $hook $handler "$@" || exit
esac
# The network is the pod's own. With gVisor's stack, this release takes a recent kernel's namespace for the host's.
for word; do
  [ -f "/run/node/sandboxed-$word" ] || continue
  case " $* " in *" kill "*) runsc "$@"; exit 0; esac # runc's shim also kills what has ended
  exec runsc --ignore-cgroups --overlay2=none --network=host "$@"
done
exec runc "$@"
