"""The commands that the real pods run, and the function that stands in for each."""

COMMANDS = {
    "driver-manager": "driver:make_way",
    "nvidia-driver": "driver:load",
    "nvidia-smi": "driver:report",
    "nvidia-toolkit": "driver:install_toolkit",
    "nvidia-validator": "validator:validate",
    "cuda-workload": "validator:use_cuda",
    "nvidia-device-plugin": "device_plugin:serve",
    "gpu-feature-discovery": "features:describe_gpus",
    "nfd-worker": "features:publish",
    "nfd-master": "features:label_nodes",
    "nfd-gc": "features:stay_healthy",
}
