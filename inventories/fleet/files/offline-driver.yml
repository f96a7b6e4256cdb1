---
# The driver's container fetches OS packages when it starts. This ConfigMap points it at a local repository.
driver:
  repoConfig:
    configMapName: local-package-repository
