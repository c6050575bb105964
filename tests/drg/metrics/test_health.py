from drg.metrics import Health, References, health


def test_measures():
    references = References(["a b", "a a b c", "c d", "c d"])
    assert health(references, ["A b", "a  b", "", "c"]) == Health(
        distinct=3,
        commonest_share=0.5,
        empty=1,
        length_ratio=0.5,
        reference_distinct=3,
        reference_max_trr=0.5,
    )
