#!/bin/sh
# Like a vendor's container toolkit: edits a container's spec, then hands over to runc.
case " $* " in *" create "*)
  [ $delay = 0 ] || sleep $delay
  if [ $handler = sim ] || ls $faults | grep -qE 'devices|leaks|grants|permissive'; then $hook $handler "$@" || exit; fi
esac
exec runc "$@"
