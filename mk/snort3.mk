# The DAQ 3 module. It needs the headers of the user's libdaq 3, and is left out without them.

.PHONY: daq3
daq3:
