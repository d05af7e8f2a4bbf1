from tests.chaos import faults
from tests.chaos.run import run


def test_one_fault_of_each_kind(tmp_path):
    verdicts = run(tmp_path, seed=7, count=len(faults.ALL))
    assert verdicts["right"]
    assert verdicts["right, fallen back"]
    assert verdicts["marked stale"]
    assert verdicts["recorded right"]
