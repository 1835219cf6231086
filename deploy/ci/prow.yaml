# Add this to your Prow's job config, and a dashboard named aiconform to your TestGrid's config. See docs/ci.md.
# Each flavour has a Secret kubeconfig-<flavour> with the key `config`, in the namespace of Prow's test pods.
periodics:
  - name: ci-aiconform-standard # the script takes the flavour from this name
    cron: "17 2 * * *"
    max_concurrency: 1 # two runs would compete for the accelerators
    annotations:
      testgrid-dashboards: aiconform
      testgrid-tab-name: standard
    decorate: true
    decoration_config: &decoration
      timeout: 2h
      grace_period: 5m # to write the report and clean up after a timeout or an abort
      upload_ignores_interrupts: true
    extra_refs: &refs
      - org: example # change this to the repository that has your conformance/ folder
        repo: platform
        base_ref: main
    spec:
      containers: &containers
        - image: aiconform:0.1.0 # change this to where you pushed the image
          command: [bash, -c]
          args:
            - |
              flavour=${JOB_NAME#ci-aiconform-}
              configs=(--config conformance/base.yaml --config "conformance/flavours/$flavour.yaml")
              # Spyglass and TestGrid read every junit*.xml, and each requirement's folder has its cases again.
              trap 'rm -f "$ARTIFACTS"/*/junit.xml' EXIT
              aiconform doctor "${configs[@]}" || true
              aiconform run "${configs[@]}" --known-failures "conformance/known-failures/$flavour.yaml" \
                --label "$flavour" -o "$ARTIFACTS" &
              # Prow aborts with two signals. Pass on only one, because a second ends aiconform with no report.
              trap 'trap "" INT TERM; kill $!; wait $!; aiconform cleanup "${configs[@]}"; exit 3' INT TERM
              wait $!
          env:
            - name: KUBECONFIG
              value: /etc/kubeconfig/config
          volumeMounts:
            - name: kubeconfig
              mountPath: /etc/kubeconfig
              readOnly: true
          resources:
            requests: {cpu: "1", memory: 2Gi}
      volumes:
        - name: kubeconfig
          secret:
            secretName: kubeconfig-standard

  - name: ci-aiconform-edge
    cron: "17 2 * * *"
    max_concurrency: 1
    annotations:
      testgrid-dashboards: aiconform
      testgrid-tab-name: edge
    decorate: true
    decoration_config: *decoration
    extra_refs: *refs
    spec:
      containers: *containers
      volumes:
        - name: kubeconfig
          secret:
            secretName: kubeconfig-edge
