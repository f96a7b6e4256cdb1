from aliquot.suite import SHARING, Bench, Finding, Untested, check

DATA_MIB = 512


@check(
    "isolation.neighbour-data",
    "A half keeps its data while its neighbour allocates past its share.",
    modes=SHARING,
)
def test_the_neighbours_data_survives(bench: Bench, finding: Finding) -> None:
    with bench.card() as card:
        finding.record(**card.evidence, pod=card.b.name)
        if card.b.step(f"allocate:mib={DATA_MIB}")["cuda_error"]:
            raise Untested(f"{card.node}: {card.b} could not allocate {DATA_MIB} MiB for its data.")

        reached_mib = card.overreach()["held_mib"]

        data = card.b.step("verify")
        finding.record(verified_mib=data["verified_mib"], wrong_words=data["wrong_words"])
        finding.record(neighbour_reached_mib=reached_mib)
        finding.expect(
            data["wrong_words"] == 0,
            f"{card.node}: {data['wrong_words']:,} words in the {DATA_MIB} MiB of {card.b} changed while "
            f"{card.a} allocated {reached_mib:,} MiB. Stop sharing {card.uuid}, and check its driver.",
        )
        finding.passed(f"all {DATA_MIB} MiB of {card.b} were intact after {card.a} took {reached_mib:,} MiB")
