"""The commands that the real pods run, and the function of `driver.py` that stands in for each."""

COMMANDS = {"driver-manager": "make_way", "nvidia-driver": "load"}
