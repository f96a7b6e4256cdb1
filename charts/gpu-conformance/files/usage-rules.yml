# Recording rules that give GPU memory the same names under either enforcer and any version of the DCGM exporter.
# Without honor_labels, `namespace` and `pod` name the exporter, and the tenant is in `exported_namespace` and
# `exported_pod`. The rules put it in `tenant_namespace` and `tenant_pod`, which no scrape or federation renames.
# Each takes the maximum, so that a series which is scraped twice counts once.
groups:
  - name: aliquot-usage
    rules:
      # Exporter 4.9.0 replaced the gauges in MiB with those in bytes. A number near 2^63 stands for no figure.
      # Source: NVIDIA/dcgm-exporter@4.5.3-4.8.2 etc/dcp-metrics-included.csv
      # Source: NVIDIA/dcgm-exporter@db883787 tests/host/testdata/latest-value-batching-counters.csv
      - record: aliquot:card_memory_used:bytes
        expr: |
          max by (cluster, node, uuid) (
            label_replace(label_replace(label_replace(
              (DCGM_FI_DEV_FB_USED_BYTES{GPU_I_ID=""} or DCGM_FI_DEV_FB_USED{GPU_I_ID=""} * 2^20) < 2^44,
              "uuid", "$1", "UUID", "(.+)"), "node", "$1", "Hostname", "(.+)"), "node", "$1", "hostname", "(.+)")
          )
      - record: aliquot:card_memory_free:bytes
        expr: |
          max by (cluster, node, uuid) (
            label_replace(label_replace(label_replace(
              (DCGM_FI_DEV_FB_FREE_BYTES{GPU_I_ID=""} or DCGM_FI_DEV_FB_FREE{GPU_I_ID=""} * 2^20) < 2^44,
              "uuid", "$1", "UUID", "(.+)"), "node", "$1", "Hostname", "(.+)"), "node", "$1", "hostname", "(.+)")
          )
      # A whole card's figure is its pod's. A shared card is held by KAI's reservation pod, and an idle one's
      # series may have the name of the exporter's own pod.
      - record: aliquot:pod_memory_used:bytes
        labels:
          kind: whole
        expr: |
          max by (cluster, tenant_namespace, tenant_pod, uuid) (
            label_replace(label_replace(label_replace(label_replace(label_replace(
              (
                DCGM_FI_DEV_FB_USED_BYTES{GPU_I_ID="", exported_pod!="", exported_pod!~"gpu-reservation-.*"}
                or DCGM_FI_DEV_FB_USED_BYTES{GPU_I_ID="", exported_pod="", pod!~"|gpu-reservation-.*|.*dcgm-exporter.*"}
                or 2^20 * (
                  DCGM_FI_DEV_FB_USED{GPU_I_ID="", exported_pod!="", exported_pod!~"gpu-reservation-.*"}
                  or DCGM_FI_DEV_FB_USED{GPU_I_ID="", exported_pod="", pod!~"|gpu-reservation-.*|.*dcgm-exporter.*"}
                )
              ) < 2^44,
              "uuid", "$1", "UUID", "(.+)"),
              "tenant_namespace", "$1", "namespace", "(.+)"), "tenant_namespace", "$1", "exported_namespace", "(.+)"),
              "tenant_pod", "$1", "pod", "(.+)"), "tenant_pod", "$1", "exported_pod", "(.+)")
          )

      # When metricsd cannot ask the driver, it gives every pod 0 on a card with no UUID.
      - record: aliquot:pod_memory_used:bytes
        labels:
          kind: fraction
        expr: |
          max by (cluster, tenant_namespace, tenant_pod, uuid) (
            label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(
              (gpu_fractioning_gpu_memory_used_bytes{gpu_uuid!=""} or hami_vgpu_memory_used_bytes) < 2^44,
              "uuid", "$1", "gpu_uuid", "(.+)"), "uuid", "$1", "device_uuid", "(.+)"),
              "tenant_namespace", "$1", "namespace", "(.+)"), "tenant_namespace", "$1", "exported_namespace", "(.+)"),
              "tenant_pod", "$1", "pod", "(.+)"), "tenant_pod", "$1", "exported_pod", "(.+)")
          )
      - record: aliquot:namespace_memory_used:bytes
        expr: sum by (cluster, tenant_namespace) (aliquot:pod_memory_used:bytes)
      - record: aliquot:cards_with_pods:count
        expr: count by (cluster) (count by (cluster, uuid) (aliquot:pod_memory_used:bytes))
      - record: aliquot:cards_without_sharing:count
        expr: count by (cluster) (aliquot:pod_memory_used:bytes)

      # A queue's figures include those of its children. A quota of -1 is unlimited.
      # Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/queuecontroller/metrics/metrics.go
      - record: aliquot:queue_booked:gpus
        expr: max by (cluster, queue_name) (kai_queue_allocated_gpus)
      - record: aliquot:queue_quota:gpus
        expr: max by (cluster, queue_name) (kai_queue_deserved_gpus) >= 0
