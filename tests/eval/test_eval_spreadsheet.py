"""Labels as spreadsheets save them."""

import pytest

from scap_eval.errors import EvalError
from scap_eval.formats.flows import Flow
from scap_eval.formats.labels import Label, read_labels

HEADING = "sid,proto,src_ip,src_port,dst_ip,dst_port"
ROW = "2010935,tcp,198.18.0.7,40312,198.19.0.9,1433"
LABEL = Label(2010935, Flow(6, "198.18.0.7", 40312, "198.19.0.9", 1433))


@pytest.fixture
def read(tmp_path):
    def read_text(text, encoding="utf-8"):
        (tmp_path / "labels.csv").write_bytes(text.encode(encoding))
        return read_labels(tmp_path / "labels.csv")

    return read_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("delimiter", [",", ";", "\t", ", "])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_delimiters_encodings_and_line_ends(read, encoding, delimiter, ending):
    text = f"{HEADING},notes\n{ROW},café\n".replace(",", delimiter).replace("\n", ending)
    assert read(text, encoding) == [LABEL]


@pytest.mark.parametrize(
    "text",
    [
        f"sep=,\nAttacks seen,,\n,,\n{HEADING},,\n{ROW},,\n,,,,,\n\n",
        f"{HEADING}\n{HEADING}\n{ROW}",
        f"{HEADING}\n{ROW.replace('2010935', '2.010935E+06')}",
        f"Signature ID,Protocol,Source IP,Source Port,dest_ip,Destination port\n{ROW}",
        f"sid,proto,Source IP Address,Source Port,Destination Address,Destination port\n{ROW}",
        f'{HEADING}\n"2,010,935",TCP, 198.18.0.7 ,40312.0,198.19.0.9,"1,433.00"',
        HEADING.replace(",", ";") + "\n2.010.935;6;198.18.0.7;40\u00a0312;198.19.0.9;1433,00",
    ],
)
def test_what_people_and_spreadsheets_add(read, text):
    assert read(text) == [LABEL]


def test_optional_columns(read):
    more = "kind,time,direction,straddles,offset"
    (label,) = read(f'{HEADING},{more}\n{ROW},"a, ""b""\nc","12,5",To server,TRUE,')
    assert (label.kind, label.time, label.direction) == ('a, "b"\nc', 12.5, "to_server")
    assert (label.straddles, label.offset) == (True, None)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (ROW, "no row is a heading"),
        (f"{HEADING},SID\n{ROW},1", ":1: two columns mean 'sid'"),
        (f"{HEADING}\n{ROW}\nTotal,,,,,", ":3: 'sid' must be a whole number"),
        (f"{HEADING}\n{ROW.replace('2010935', '2.01E+06')}", ":2: 'sid' .* may be rounded"),
        (f"{HEADING}\n{ROW.replace('1433', '8.000')}", ":2: 'dst_port' is 8.000"),
        (f"{HEADING},time\n{ROW},1/2/2026", ":2: 'time' must be a time in seconds"),
        (f"{HEADING},time\n{ROW},1700000000500", ":2: .* must be in seconds"),
        (f"{HEADING},kind\n{ROW},a, b", ":2: more cells than the heading"),
        (f'{HEADING},kind\n{ROW},"open\n{ROW},b\n', ":3: rows have run together"),
        (HEADING, "no labels"),
    ],
)
def test_what_cannot_be_read_is_named(read, text, cause):
    with pytest.raises(EvalError, match=cause):
        read(text)
