#!/bin/sh
# Like a vendor's container toolkit: edits a container's spec, then hands over to runc.
case " $* " in *" create "*)
  if [ $handler = sim ] || [ -n "$(ls $faults)" ]; then $hook $handler "$@" || exit; fi
esac
exec runc "$@"
