from aliquot.kube import ApiError
from aliquot.suite import HALF_GPU, NOT_SHARING, Finding, Profile, Reach, Subject, check


@check(
    "admission.disabled-rejects",
    "With sharing disabled, KAI refuses a fraction.",
    modes=NOT_SHARING,
    reach=Reach.CLUSTER,
    profile=Profile.READ_ONLY,
)
def test_disabled_rejects_fractions(subject: Subject, finding: Finding) -> None:
    finding.expect(isinstance(subject.workspace.dry_run(HALF_GPU), ApiError), "a half was admitted")
    finding.passed("a half was refused")
