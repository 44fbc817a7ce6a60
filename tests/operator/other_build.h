/* SPDX-License-Identifier: GPL-2.0-only */
/* Included before a plugin's source, it makes the engine's headers those of another build. */

#ifdef FOR_SURICATA
/* Each adds a member, as a security update might without a new version. */
#if defined(OTHER_FLOW)
#define todstbytecnt todstbytecnt, added
#elif defined(OTHER_THREAD)
#define printable_name printable_name, *added
#elif defined(OTHER_INSTANCE)
#define keyword_info keyword_info, *added
#endif

#include "suricata-common.h"

/* It reads autoconf.h once more. */
#include "suricata-plugin.h"

#if defined(OTHER_VERSION)
#undef PACKAGE_VERSION
#define PACKAGE_VERSION "8.0.999"
#elif defined(OTHER_PROFILING)
#define PROFILING 1
#elif defined(OTHER_LAYOUT)
/* As a vendor's patch might. It moves most fields of a packet. */
#undef PLUGIN_VAR_SIZE
#define PLUGIN_VAR_SIZE 128
#endif
#endif

#ifdef FOR_SPD
#if defined(OTHER_VERSION)
#include "snort-preproc-spd/snort.h"
#undef PREPROCESSOR_DATA_VERSION
#define PREPROCESSOR_DATA_VERSION 1
#elif defined(SF_WCHAR)
#undef SF_WCHAR
#else
#define SF_WCHAR
#endif
#endif

#ifdef FOR_DAQ
#include <daq_api.h>
#undef DAQ_API_VERSION
#define DAQ_API_VERSION 0x00010001
#endif
