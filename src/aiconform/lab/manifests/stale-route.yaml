# Traefik's own configuration: a leftover route that answers for every host and path.
http:
  routers:
    stale: {rule: "PathPrefix(`/`)", priority: 1000000, service: stale}
  services:
    stale:
      loadBalancer:
        servers: [{url: "http://127.0.0.1:9080"}]
