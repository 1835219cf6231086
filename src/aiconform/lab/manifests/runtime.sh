#!/bin/sh
# Like a vendor's container toolkit: edits a container's spec, then hands over to runc.
case " $* " in *" create "*)
  [ $delay = 0 ] || sleep $delay
  case $handler in sim) needs_hook=true ;; *) needs_hook=false ;; esac
  for fault in $faults/*; do
    case ${fault##*/} in *devices* | *leaks* | *grants* | *permissive*) needs_hook=true ;; esac
  done
  if $needs_hook; then $hook $handler "$@" || exit; fi
esac
exec runc "$@"
