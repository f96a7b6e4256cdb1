---
aliquot_platform: generic
aliquot_registry: registry.example.com/mirror
aliquot_pull_secrets: [mirror-login]
aliquot_gpu_operator_values_files: [files/offline-driver.yml]
