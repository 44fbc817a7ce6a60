"""The kernel strips a frame's outer tag before any capture sees it, as a driver would."""

from operator_sensor import set_mtu, watching
from operator_traffic import MARKER, alerted, attack, from_client, listed, rule

from scap_traces.pcap import read_pcap
from scap_traces.sessions import TO_CLIENT, TO_SERVER
from support.backlog import bulk
from support.engines import Suricata
from support.traffic import KIB, MIB, connect, in_vxlan, interleave, tagged

C_TAG, S_TAG = 0x8100, 0x88A8
STACKS = [
    [],
    [(C_TAG, 0)],
    [(C_TAG, 0xE005)],
    [(S_TAG, 6)],
    [(S_TAG, 7), (C_TAG, 8)],
    [(C_TAG, 9), (C_TAG, 10)],
    [(S_TAG, 11), (C_TAG, 12), (C_TAG, 4094)],
]
OPTIONS = ["threads=1", "memory=8M", "cutoff=8K"]


def tagging(*tags):
    return lambda frame: tagged(frame, *tags)


def tunnelled(*tags):
    return lambda frame: tagged(in_vxlan(frame, 1), *tags)


def second_request(number, up, down):
    """The engine finds the marker only if the cut of the reply is hidden in both directions."""
    session = connect(number)
    session.send(TO_SERVER, b"hello")
    session.send(TO_CLIENT, b"." * (400 * KIB))
    session.send(TO_SERVER, MARKER, split_at=[9])
    session.send(TO_CLIENT, b"." * 100)
    session.close()
    return [(up if from_client(frame) else down)(frame) for frame in session.frames]


def assert_one_flow_each(bed, engine, ways):
    """Under a backlog, which would also put a flow's two halves one after the other."""
    set_mtu(bed, 1600)
    frames = interleave(second_request(number, *way) for number, way in enumerate(ways))
    burden = bulk(1500 * KIB, flows=250)
    with watching(bed, engine, *OPTIONS) as sensor:
        held = sensor.pile_up(burden + frames)
    assert held["step"] == 2 and held["kernel_dropped"] > len(frames) / 2
    assert engine.stats()["flows"] == 250 + len(ways)
    assert alerted(engine) == set(listed(engine)) == set(range(len(ways)))


def test_the_engine_sees_the_wires_tags(engine_class, bed, tmp_path):
    engine = engine_class(tmp_path, rule("flow:no_stream;"))
    flows = []
    for number, tags in enumerate(STACKS):
        session = connect(number)
        session.send(TO_SERVER, MARKER)
        flows.append([tagged(frame, *tags) for frame in session.frames])
    if engine.name == "snort3":
        engine.configure("log_pcap = {}")
    elif engine.name == "snort":
        engine.config.write_text(engine.config.read_text() + "output log_tcpdump: logged\n")
        engine.base_command = lambda whole=engine.base_command: [
            word for word in whole() if word not in ("-K", "none", "-A", "fast")
        ]
    with watching(bed, engine) as sensor:
        sensor.pour(interleave(flows))
    if engine_class is Suricata:
        seen = {e["src_port"] - 20000: e.get("vlan", []) for e in engine.events("alert")}
        assert seen == {n: [tci & 0xFFF for _, tci in tags] for n, tags in enumerate(STACKS)}
    else:
        (logged,) = tmp_path.glob("log.pcap*" if engine.name == "snort3" else "logged*")
        assert [frame for _, frame in read_pcap(logged)] == [flow[-1] for flow in flows]


def test_tags_that_the_engine_overlooks_do_not_divide_a_flow(engine_class, bed, tmp_path):
    ways = [(tagging(*tags), tagging(*tags)) for tags in STACKS]
    ways += [(tagging((C_TAG, 0)), tagging()), (tagging((C_TAG, 5)), tagging((S_TAG, 0xA005)))]
    if engine_class is Suricata:
        ways += [(tagging((S_TAG, 5), (C_TAG, 0)), tagging((S_TAG, 5)))]
        ways += [(tunnelled((C_TAG, 5)), tunnelled())]
    else:
        ways += [(tagging((S_TAG, 4), (C_TAG, 5)), tagging((C_TAG, 5)))]
    assert_one_flow_each(bed, engine_class(tmp_path, rule()), ways)


def test_a_tag_in_one_direction_only_follows_the_engines_setting(engine_class, bed, tmp_path):
    engine = engine_class(tmp_path, rule())
    if engine_class is Suricata:
        engine.arguments += ["--set", "vlan.use-for-tracking=false"]
    elif engine.name == "snort3":
        engine.configure("packets = { vlan_agnostic = true }")
    else:
        engine.config.write_text(engine.config.read_text() + "config vlan_agnostic\n")
    assert_one_flow_each(bed, engine, [(tagging(*tags), tagging()) for tags in STACKS])


def test_one_tuple_in_two_vlans_is_two_flows_as_in_the_engine(engine_class, bed, tmp_path):
    engine, session = engine_class(tmp_path, rule()), connect(1)
    session.send(TO_SERVER, b"." * MIB)
    set_mtu(bed, 1600)
    with watching(bed, engine, *OPTIONS) as sensor:
        sensor.pour([tagged(frame, (C_TAG, 5)) for frame in session.frames])
        sensor.pour([tagged(frame, (C_TAG, 6)) for frame in attack(1)])
    assert alerted(engine) == {1}
    assert [record["vlan"] for record in engine.ledger()] == [[5]]
    assert engine.stats()["kernel_dropped"] > 0
