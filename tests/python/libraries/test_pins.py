"""Native libraries compute the same bits on any CPU and any number of threads."""

import json
import sys

import pytest

import samebits
from samebits._libraries import pins

FEATURES = """
    import hashlib, json, os
    import numpy as np, threadpoolctl, torch
    from sklearn.cluster import KMeans
    from sklearn.decomposition import PCA
    import cv2

    x = np.random.default_rng(5).random((3000, 120), dtype=np.float32)
    results = [
        np.exp(x.astype(float)), np.tan(x),
        PCA(10, svd_solver="arpack", random_state=5).fit_transform(x),
        KMeans(4, n_init=1, random_state=0).fit(x).cluster_centers_, cv2.resize(x, (77, 55)),
    ]
    pools = [p for p in threadpoolctl.threadpool_info() if p["user_api"] == "blas"]
    print(json.dumps({
        "bits": [hashlib.sha256(result.tobytes()).hexdigest() for result in results],
        "blas": sorted({(p["architecture"], p["num_threads"]) for p in pools}),
        "numpy": np.lib.introspect.opt_func_info("exp", "float64")["exp"]["dd"]["current"],
        "opencv": [cv2.ipp.useIPP(), cv2.checkHardwareSupport(256)],  # AVX-512
    }))
"""
# A CPU with AVX2 and no more, as the libraries' own switches give it.
LAPTOP = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}


@pytest.mark.skipif(not pins.HAS_AVX2, reason="the pins are those of x86-64 with AVX2")
def test_features_are_those_of_a_laptop(project):
    runs = [project.run(FEATURES, **variables) for variables in ({"OMP_NUM_THREADS": "3"}, LAPTOP)]
    here, there = (json.loads(run.stdout) for run in runs)
    assert here == there
    assert here["blas"] == [["Haswell", 1]]
    assert "V4" not in here["numpy"] and "512" not in here["numpy"]
    assert here["opencv"] == [False, False]
    assert [len(run.stderr.splitlines()) for run in runs] == [1, 1]


def test_a_librarys_own_variable_wins_and_is_noted(project):
    source = "import os; os.environ['OPENBLAS_NUM_THREADS'] = '2'; import torch, numpy"
    note, line = project.run(source).stderr.splitlines()
    assert "OPENBLAS_NUM_THREADS=2 overrides the pin to 1" in note
    assert line.startswith("samebits: portable")


def test_a_late_start_limits_the_threads_and_says_what_it_cannot_do(project):
    source = """
        import numpy, samebits, threadpoolctl
        pools = lambda: threadpoolctl.ThreadpoolController().select(user_api="blas").info()
        threads = lambda: [p["num_threads"] for p in pools()]
        threadpoolctl.threadpool_limits(2, "blas")
        samebits.enable()
        print(threads())
        samebits.disable()
        print(threads())
        samebits.enable()
    """
    project.write("late.py", source)
    done = project.call(sys.executable, "late.py")
    assert done.stdout == "[1]\n[2]\n"
    assert done.stderr.count("too late to fix string hashing") == 1
    *_, note, line = done.stderr.splitlines()
    assert "NumPy loaded before samebits could pin" in note
    assert line.startswith("samebits: portable")


def test_a_recording_brings_its_setting_and_its_versions(project):
    source = """
        import os, joblib, numpy as np, torch
        np.__version__ = os.environ.get("VERSION", np.__version__)
        draws = joblib.Parallel()(joblib.delayed(np.random.rand)() for _ in range(2))
        plain = np.random.RandomState(0).rand(2).tolist()
        print(draws == plain, "OPENBLAS_NUM_THREADS" in os.environ)
        torch.tensor(draws).exp()
    """
    assert project.run(source, "--no-libraries", "--record", "a").stdout == "True False\n"
    assert project.run(source, "--expect", "a").stdout == "True False\n"
    assert project.run(source, "--record", "b", VERSION="1.0").stdout == "False True\n"
    assert " and 1.0." in " ".join(project.samebits("diff", "a", "b").stdout.split())


def test_a_saved_state_brings_its_setting(capsys):
    samebits.enable(libraries=False)
    state = samebits.state_dict()
    samebits.enable()
    samebits.load_state_dict(state)
    assert json.loads(samebits.state_dict()["json"])["libraries"] is False
    assert "saved with --no-libraries" in capsys.readouterr().err
