# Added to the lab's config, except in stock timing. Nothing here is slow, so a fault need not be waited on for minutes.
timeouts:
  api: 10
  podStart: 60
  release: 20
  controller: 15
  gateway: 20
  route: 15
  gang: 20
  quiet: 2
  scaleUp: 60
  scaleDown: 20
  discovery: 30
  metric: 20
  reconcile: 15
  attach: 10
  grace: 6
