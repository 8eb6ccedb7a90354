import re


def test_the_demo_solves_all_three_problems_and_leaves_no_files(compose, tmp_path):
    status, out, _ = compose("demo")
    assert status == 0
    shortest = set(re.findall(r"(\S+) +3 +100\.0%", out))
    listed = [float(share) for share in re.findall(r"x\)+ +\d +([\d.]+)%", out)]
    assert len(listed) >= 3
    assert min(listed) > 97
    assert shortest
    assert shortest <= {"f16(f7(f1(x)))", "f16(f12(f7(x)))", "f12(f16(f7(x)))"}
    assert float(re.search(r"Compose +(\S+) \(", out)[1]) > 0.97
    assert "simulated ordnance site" in out
    assert list(tmp_path.iterdir()) == []
