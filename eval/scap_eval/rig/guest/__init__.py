"""A kernel under QEMU, in which the module is tested and measured.

It needs a source tree in which make guest-programs has built the kernels, the agent and the proxy.
"""
