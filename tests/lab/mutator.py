"""An admission webhook that applies one JSON patch: `mutator.py PKI PORT PATCH`. It runs beside the API server."""

import base64
import json
import ssl
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

pki, port, patch = sys.argv[1:]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        change = {"patchType": "JSONPatch", "patch": base64.b64encode(patch.encode()).decode()}
        review["response"] = {"uid": review.pop("request")["uid"], "allowed": True, **change}
        self.send_response_only(200)
        self.send_header("Content-Length", str(len(body := json.dumps(review).encode())))
        self.end_headers()
        self.wfile.write(body)


ThreadingHTTPServer.request_queue_size = 128
server, context = ThreadingHTTPServer(("127.0.0.1", int(port)), Handler), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(f"{pki}/server.crt", f"{pki}/server.key")
server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
server.serve_forever()
