/* SPDX-License-Identifier: GPL-2.0-only */
/* libpcap's own versions of the functions that the shim replaces. */
#ifndef SCAP_SHIM_REAL_H
#define SCAP_SHIM_REAL_H

#include <pcap/pcap.h>

#define SHIM_EXPORT __attribute__((visibility("default")))

/* clang-format off */
#define SHIM_FUNCTIONS(X) \
	X(activate) X(breakloop) X(close) X(create) X(dispatch) X(get_selectable_fd) X(inject) \
	X(loop) X(next) X(next_ex) X(open_live) X(sendpacket) X(set_promisc) X(set_protocol_linux) \
	X(set_rfmon) X(set_timeout) X(set_tstamp_type) X(setdirection) X(setfilter) X(setnonblock) \
	X(stats)
/* clang-format on */

struct shim_real {
#define MEMBER(name) __typeof__(pcap_##name) *pcap_##name;
	SHIM_FUNCTIONS(MEMBER)
#undef MEMBER
};

/* Safe in a signal handler once any handle exists. */
const struct shim_real *shim_real(void);

#endif
