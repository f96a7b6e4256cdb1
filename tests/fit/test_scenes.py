"""`aliquot fit` names beforehand what `aliquot why` names afterwards, in each scenario that shows beforehand."""

import pytest

from aliquot.fit.outcomes import FitOutcome
from aliquot.fit.output import as_text
from aliquot.fit.prediction import predict
from aliquot.model.finding import Level
from aliquot.why.dump import read_dump, write_dump
from tests.fit.scenes import NEEDS_DRY_RUN, PREDICTABLE, SCENARIOS, UNDECIDED, scene_of
from tests.fit.support import ids, manifest_of, predict_in, snapshot_for

every_scene = pytest.mark.parametrize(
    "name", [each for each in PREDICTABLE if SCENARIOS[each].id not in NEEDS_DRY_RUN]
)


@every_scene
def test_the_cause_is_predicted(name):
    scene = scene_of(name)

    prediction = predict_in(scene.world, scene.manifest)

    (found,) = prediction.workloads
    assert scene.id in ids(found), as_text(prediction, name)
    if SCENARIOS[name].verdict == "cause":
        assert found.outcome is not FitOutcome.START or found.of_level(Level.BLOCKER), as_text(
            prediction, name
        )


@every_scene
def test_a_saved_snapshot_gives_the_same_answer(name, tmp_path):
    scene = scene_of(name)
    manifest = manifest_of(scene.manifest)
    write_dump(snapshot := snapshot_for(scene.world, manifest), tmp_path / "saved.json")

    saved = predict(manifest, read_dump([tmp_path / "saved.json"]))

    assert as_text(saved, "") == as_text(predict(manifest, snapshot), "")


@every_scene
def test_a_tenant_is_told_less_and_nothing_else(name):
    """Each kind is hidden in turn. The outcome then stays, or becomes unknown."""
    scene = scene_of(name)
    manifest = manifest_of(scene.manifest)
    whole = predict(manifest, snapshot_for(scene.world, manifest)).outcome

    for hidden in ("abroad", *{kind for kind, _, _ in scene.world.items}):
        scene.world.forbidden = {hidden}
        less = predict(manifest, snapshot_for(scene.world, manifest))
        assert less.outcome in (whole, FitOutcome.UNKNOWN), f"{hidden}\n{as_text(less, name)}"


@pytest.mark.parametrize("name", sorted(UNDECIDED))
def test_what_is_not_worked_out_is_not_promised(name):
    scene = scene_of(name)

    assert predict_in(scene.world, scene.manifest).outcome is FitOutcome.UNKNOWN
