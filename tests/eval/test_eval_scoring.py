from scap_eval.formats.alerts import Alert
from scap_eval.formats.flows import Flow
from scap_eval.formats.labels import Label
from scap_eval.scoring.matching import score

FLOW = Flow(6, "198.18.0.1", 2000, "198.19.0.1", 80)


def test_sid_and_tuple_must_match_in_either_direction():
    labels = [Label(1, FLOW), Label(2, FLOW), Label(3, FLOW)]
    strays = [Alert(2, FLOW._replace(src_port=2001)), Alert(3, FLOW._replace(proto=17))]
    result = score(labels, [Alert(1, FLOW.reversed()), Alert(1, FLOW), *strays, *strays])
    assert result.missed() == labels[1:]
    assert result.unexpected == strays


def test_one_alert_finds_only_the_earlier_of_two_labels():
    late, early = Label(1, FLOW, offset=900_000), Label(1, FLOW, offset=10)
    assert score([late, early], [Alert(1, FLOW)]).missed() == [late]


def test_icmp_matches_whatever_the_ports_and_ip_version():
    label = Label(1, Flow(1, "2001:db8::1", 0, "2001:db8::2", 0))
    assert not score([label], [Alert(1, Flow(58, "2001:db8::1", 128, "2001:db8::2", 0))]).missed()


def test_share_is_of_the_calm_run_and_extra_finds_do_not_raise_it():
    labels = [Label(sid, FLOW, position="head" if sid < 4 else "tail") for sid in range(6)]
    calm = score(labels, [Alert(sid, FLOW) for sid in (0, 1, 4)])
    result = score(labels, [Alert(sid, FLOW) for sid in (0, 2, 3)])
    assert result.tally("head", calm) == {
        "labels": 4,
        "expected": 2,
        "found": 1,
        "missed": 1,
        "extra": 2,
        "share": 0.5,
    }
    assert result.tally("tail", calm)["share"] == 0
    assert result.missed(calm) == [labels[1], labels[4]]


def test_no_share_when_calm_finds_nothing():
    nothing = score([Label(1, FLOW)], [])
    assert nothing.tally("all", nothing)["share"] is None
