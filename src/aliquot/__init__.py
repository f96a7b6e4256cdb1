"""Install fractional GPU sharing on Kubernetes clusters, and prove that it holds."""

from aliquot.aliases import ALIASES
from aliquot.util import deprecation

__version__ = "0.1.0"

deprecation.install(ALIASES)
