"""Print the path of a Helm for `make lint`: the one on PATH, or else the lab's."""

from aliquot_lab import binaries

if __name__ == "__main__":
    print(binaries.helm())
