"""The probe's records are found in any log, and a part of one is never taken for a record."""

import json

from hypothesis import given
from hypothesis import strategies as st

from aliquot.suite.pods import probe_log
from tests.strategies import seeded, trees

pieces = st.sampled_from(
    ["ALIQUOT-PROBE ", " END", "{", "}", '"', "\\", "\r", "\u2028", "é", "[HAMI-core Msg]"]
)
noise = st.lists(pieces, max_size=4).map("".join)
probe_records = st.fixed_dictionaries(
    {"step": noise, "ok": st.booleans()}, optional={"allocated_mib": st.integers(0, 10**6), "device": trees}
)


def framed(record):
    return f"ALIQUOT-PROBE {json.dumps(record)} END"


@seeded
@given(st.lists(st.tuples(noise, probe_records), max_size=3))
def test_every_record_is_found_in_order_among_foreign_output(entries):
    log = "".join(f"{foreign}\n2026-11-01T02:17:00Z {framed(record)}\n" for foreign, record in entries)
    assert list(filter(None, map(probe_log.parse, log.splitlines()))) == [record for _, record in entries]


@seeded
@given(probe_records, probe_records)
def test_a_record_that_was_cut_short_gives_nothing_and_hides_nothing(record, following):
    line = framed(record)
    for length in range(len(line)):
        assert not probe_log.parse(line[:length])
        assert probe_log.parse(line[:length] + framed(following)) == following


def test_a_foreign_line_of_any_depth_is_no_record():
    assert probe_log.parse('ALIQUOT-PROBE {"a": ' + "[" * 100_000) is None
