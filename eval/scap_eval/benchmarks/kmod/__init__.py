"""The kernel module's benchmarks. `launch` runs on the host, and the rest in its guest."""

CAPTURE_CPU, REPLAY_CPU = 1, 0
PARTS = ("cost", "suricata", "snort", "snort3")
BACKENDS = ("afpacket", "kmod")
