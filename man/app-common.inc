.TP
.BR \-o ", " \-\-output " \fIfile\fP"
Replaces the file instead of writing to standard output.
.TP
.BR \-f ", " \-\-filter " \fIbpf\fP"
Takes only the packets that match, so
.B dst port 80
keeps one direction only.
.TP
.BR \-w ", " \-\-workers " \fIn\fP"
Worker threads (1).
With more, the records of different connections come in any order.
Workers divide the memory, and share the reading of an interface or a plain pcap file.
.TP
.BR \-m ", " \-\-memory " \fIsize\fP"
For packets and stream data (256M).
.TP
.BI \-\-timeout " time"
The silence that ends a connection (60s).
.TP
.B \-\-strict
Waits for missing TCP data as long as possible.
.TP
.B \-\-no\-checksums
Accepts packets with a wrong checksum.
.TP
.BR \-h ", " \-\-help ", " \-\-version
Prints the options, or the version.
.SH SOURCE
An interface, which needs CAP_NET_RAW; a pcap or pcapng file, as
.I path
or
.BI file: path\fR;\fP
or
.B \-
for standard input.
Before an interface,
.BR kmod: ,
.B afpacket:
or
.B xdp\-mirror:
chooses the back end.
.PP
SIGINT or SIGTERM ends every connection, writes its records and exits.
A summary on standard error counts what was left unread.
.SH EXIT STATUS
2 for a bad command line; 1 if the source, a pattern or a write failed; otherwise 0, even after drops.
.SH SEE ALSO
.BR scap\-classify (1),
.BR scap\-flows (1),
.BR scap\-http (1),
.BR scap\-match (1),
.BR libstreamcap (3)
.PP
.I /usr/share/doc/streamcap/docs/applications.md
describes every field.
