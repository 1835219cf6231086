# An OCI hook: gives the container's pod an interface on the node's second network. NAME MAC ADDRESS up|down
set -e
pid=$(sed 's/.*"pid":\([0-9]*\).*/\1/')
inside="nsenter --target $pid --net ip"
$inside link show "$1" >/dev/null 2>&1 && exit
ip link add "nic$pid" type veth peer name "$1" address "$2" netns "$pid"
ip link set "nic$pid" master fast "$4"
$inside address add "$3" dev "$1"
$inside link set "$1" up
