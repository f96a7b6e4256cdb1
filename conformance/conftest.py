"""Loads the suite's plugin. Run: pytest conformance --ansible-inventory INV --cluster NAME --report-dir DIR"""

from aliquot.suite.runner.plugin import pytest_addoption, pytest_configure

__all__ = ["pytest_addoption", "pytest_configure"]
