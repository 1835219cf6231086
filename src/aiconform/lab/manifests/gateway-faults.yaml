# Traefik's own configuration, by fault. These change what the proxy does, and leave the HTTPRoutes as they are.
# A router with a high priority takes a request first. What comes back from 127.0.0.1 goes to the HTTPRoutes.
gateway-stale-route:
  routers:
    stale: {rule: "PathPrefix(`/`)", priority: 1000000, service: stale}
  services:
    stale: {loadBalancer: {servers: [{url: "http://127.0.0.1:9080"}]}}

gateway-steady-errors:
  routers:
    lossy: {rule: "!ClientIP(`127.0.0.1`)", priority: 900000, service: lossy}
  services:
    lossy: {weighted: {services: [{name: routes, weight: 988}, {name: dead, weight: 12}]}}
    routes: {loadBalancer: {servers: [{url: "http://127.0.0.1:8000"}]}}
    dead: {loadBalancer: {servers: [{url: "http://127.0.0.1:1"}]}}

gateway-header-any-case:
  routers:
    capitals:
      rule: "!ClientIP(`127.0.0.1`) && HeaderRegexp(`OpenAI-Project`, `[A-Z]`)"
      priority: 910000
      service: lower-case
  services:
    lower-case: {loadBalancer: {servers: [{url: "http://127.0.0.1:9082"}]}}

# The entry point applies this to every router.
gateway-buffers-replies:
  middlewares:
    buffer: {buffering: {memResponseBodyBytes: 2000000}}

# The middleware also buffers replies, so it gets only the requests that it refuses.
gateway-limits-bodies:
  routers:
    large:
      rule: "HeaderRegexp(`Content-Length`, `^[0-9]{6,}$`)"
      priority: 920000
      middlewares: [limit]
      service: noop@internal
  middlewares:
    limit: {buffering: {maxRequestBodyBytes: 99999}}
