import re


def test_the_demo_solves_all_its_problems_and_leaves_no_files(compose, tmp_path):
    status, out, _ = compose("demo")
    assert status == 0
    shortest = set(re.findall(r"(\S+) +3 +100\.0%", out))
    listed = [float(share) for share in re.findall(r"x\)+ +\d +([\d.]+)%", out)]
    assert len(listed) >= 2  # the tree keeps one of the chains that share an output on the way
    assert min(listed) > 97
    assert shortest
    assert shortest <= {"f16(f7(f1(x)))", "f16(f12(f7(x)))", "f12(f16(f7(x)))"}
    assert float(re.search(r"Compose +(\S+) \(", out)[1]) > 0.97
    pipeline = re.search(r"log-odds\(fault\) = (.*)", out)[1]
    assert re.search(r"\w+\(\w+\(\w+\(\w+\(x", pipeline)  # four steps, or more
    assert float(re.search(r"Compose +([\d.]+)\n", out)[1]) > 0.95
    assert 0.4 < float(re.search(r"on the samples +([\d.]+)", out)[1]) < 0.6
    assert "simulated ordnance site" in out
    assert list(tmp_path.iterdir()) == []
