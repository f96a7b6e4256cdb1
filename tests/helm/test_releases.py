"""Helm's release records, written by the real Helm and read from their Secrets."""

from datetime import UTC, datetime

from aliquot.helm import releases
from aliquot.kube import kinds


def test_a_release_has_its_latest_revision_and_its_history(memory, tmp_path):
    (chart := tmp_path / "chart").mkdir()
    (chart / "Chart.yaml").write_text("{apiVersion: v2, name: empty, version: 1.0.0}")
    for number in (1, 2, 3):
        memory.helm("upgrade", "--install", "app", str(chart), values={"number": number})
    first = memory.cluster.get(kinds.SECRET, "sh.helm.release.v1.app.v1", "default")
    memory.remove(kinds.SECRET, "sh.helm.release.v1.app.v1", "default")
    memory.add(first | {"metadata": first["metadata"] | {"creationTimestamp": "2026-01-02T00:00:00Z"}})

    release = releases.read_release(memory.cluster, "app", "default")

    assert (release.revision, release.status, release.values) == (3, "deployed", {"number": 3})
    assert release.first_written == datetime(2026, 1, 2, tzinfo=UTC)
    assert list(releases.earlier_values(memory.cluster, release)) == [{"number": 2}, {"number": 1}]
