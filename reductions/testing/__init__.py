"""The conformance kit for plugin authors.

@pytest.mark.parametrize("check", checks(MyOracle()), ids=str)
def test_conforms(check):
    check()
"""

from .conformance import Check, checks

__all__ = ["Check", "checks"]
