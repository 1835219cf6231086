# What aiconform knows about gateway controllers. providers/gateway_controllers.py describes the keys.
# The first entry that matches a GatewayClass applies. A class with no entry counts as running in the cluster.

- controller: traefik.io/gateway-controller
  # Traefik accepts a listener only on the port of one of its entry points. These are its Helm chart's defaults.
  ports: {HTTP: 8000, HTTPS: 8443}
  sharedServices: app.kubernetes.io/name in (traefik,rke2-traefik)
  pods: app.kubernetes.io/name in (traefik,rke2-traefik)

- controller: gateway.envoyproxy.io/gatewayclass-controller
  proxyServices:
    - {gateway.envoyproxy.io/owning-gateway-name: $name, gateway.envoyproxy.io/owning-gateway-namespace: $namespace}
    - {gateway.envoyproxy.io/owning-gatewayclass: $class_name} # with mergeGateways
  mayMergeGateways: true
  pods: control-plane=envoy-gateway

- {controller: istio.io/gateway-controller, pods: app=istiod}
- {controller: io.cilium/gateway-controller, pods: io.cilium/app=operator}
- {controller: gateway.nginx.org/nginx-gateway-controller, pods: app.kubernetes.io/name=nginx-gateway-fabric}

- {controller: istio.io/mesh-controller, notForIngress: it is for waypoints of a service mesh}
- {controller: istio.io/eastwest-controller, notForIngress: it is for traffic between clusters}
- {controller: istio.io/unmanaged-gateway, notForIngress: it describes gateways that run elsewhere}

- {controller: networking.gke.io/persistent-ip-controller, notForIngress: it assigns IP addresses to pods}
- {controller: networking.gke.io/gateway, classes: .*-mc, notForIngress: it is for multi-cluster Services}
- {controller: networking.gke.io/gateway, classes: gke-td, notForIngress: it is for a service mesh}
- {controller: networking.gke.io/gateway, classes: .*-gxlb, cloud: public, limitation: it cannot split traffic by weight}
- {controller: networking.gke.io/gateway, classes: gke-l7-rilb|.*-internal-.*, cloud: internal}
- {controller: networking.gke.io/gateway, cloud: public}

- {controller: gateway.k8s.aws/nlb, notForIngress: it is for TCP and UDP routes}
- controller: gateway.k8s.aws/alb
  cloud: internal # the default scheme
  pods: app.kubernetes.io/name=aws-load-balancer-controller
  # The default target type is `instance`, which needs a NodePort Service.
  forEachService: {manifest: aws/target-group-configuration, group: gateway.k8s.aws, plural: targetgroupconfigurations}
- {controller: application-networking.k8s.aws/gateway-api-controller, cloud: internal}

- controller: alb.networking.azure.io/alb-controller
  cloud: public
  annotations: [alb.networking.azure.io/alb-namespace, alb.networking.azure.io/alb-name]

- {controller: gateways.alibabacloud.com/alb/v1, cloud: public}
