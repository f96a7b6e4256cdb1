---
aliquot_context: "{{ inventory_hostname }}"
aliquot_pins: 2026-12
aliquot_sharing_mode: NvFractions
aliquot_queues:
  - name: training
    gpu: {quota: 6, weight: 2}
  - name: inference
    priority: 200
    gpu: {quota: 2, limit: 4}
