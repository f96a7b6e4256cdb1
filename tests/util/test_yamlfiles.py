"""YAML files are read as they were written."""

from pathlib import Path

import yaml
from hypothesis import given
from hypothesis import strategies as st

from aliquot.util.yamlfiles import parse_documents
from tests.strategies import scalars, seeded, trees_of


@seeded
@given(trees_of(scalars | st.text("ab1:#-\n 'é", max_size=6)), st.booleans())
def test_a_values_file_reads_back_as_it_was_written(values, is_flow):
    assert parse_documents(yaml.safe_dump(values, default_flow_style=is_flow), Path("a.yml")) == [values]
