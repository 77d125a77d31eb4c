import pytest


def on(*names):
    """Runs a test on these back ends. Those that share a slow server stay in one worker."""
    marks = {name: [pytest.mark.xdist_group("engines")] * (name in ("container", "k8s")) for name in names}
    return pytest.mark.parametrize("spec", [pytest.param(name, marks=marks[name]) for name in names], indirect=True)


ALL = ("local", "memory", "ssh", "container", "k8s")
