"""Prints its port on the loopback, then a line for each NetFlow 5 record that it gets."""

import json
import socket
import struct

with socket.socket(type=socket.SOCK_DGRAM) as collector:
    collector.bind(("127.0.0.1", 0))
    print(collector.getsockname()[1], flush=True)
    while datagram := collector.recv(65535):
        for addresses, packets, octets, ports in struct.iter_unpack(
            "!8s8xII8x4s12x", datagram[24:]
        ):
            print(json.dumps([(addresses + ports).hex(), packets, octets]), flush=True)
