"""Runs its arguments as a command, and meanwhile accepts connections on the port that KServe probes."""

import signal
import socket
import subprocess
import sys
import threading


def accept(server: socket.socket) -> None:
    while True:
        server.accept()[0].close()


port, *command = sys.argv[1:]
has_ipv6 = socket.has_dualstack_ipv6()
family = socket.AF_INET6 if has_ipv6 else socket.AF_INET
listener = socket.create_server(("", int(port)), family=family, dualstack_ipv6=has_ipv6)
threading.Thread(target=accept, args=[listener], daemon=True).start()
process = subprocess.Popen(command)
signal.signal(signal.SIGTERM, lambda *_: process.terminate())
sys.exit(process.wait())
