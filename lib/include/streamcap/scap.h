/* SPDX-License-Identifier: GPL-2.0-only */
/* libstreamcap: stream-oriented packet capture. */
#ifndef STREAMCAP_SCAP_H
#define STREAMCAP_SCAP_H

#ifdef __cplusplus
extern "C" {
#endif

/* The library's version, such as "1.0.0". */
const char *scap_version(void);

#ifdef __cplusplus
}
#endif

#endif
