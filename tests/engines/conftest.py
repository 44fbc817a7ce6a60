import pytest

from support.engines import Snort, Suricata


@pytest.fixture(params=[Suricata, Snort], ids=["suricata", "snort"])
def engine_class(request):
    if request.param is Snort:
        request.getfixturevalue("snort")
    return request.param
