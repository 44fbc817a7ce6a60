/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/source/source.h"

#include <pcap/dlt.h>
#include <string.h>

bool scap_source_is_file(const char *name)
{
	return strncmp(name, SCAP_FILE_PREFIX, strlen(SCAP_FILE_PREFIX)) == 0;
}

struct scap_source *scap_source_open(const struct scap_source_config *config,
				     struct scap_error *error)
{
	if (scap_source_is_file(config->name))
		return scap_file_open(config, config->name + strlen(SCAP_FILE_PREFIX), error);
	return scap_afpacket_open(config, error);
}

static enum scap_link link_of(int datalink)
{
	switch (datalink) {
	case DLT_EN10MB:
		return SCAP_LINK_ETHERNET;
	case DLT_LINUX_SLL:
		return SCAP_LINK_SLL;
	case DLT_LINUX_SLL2:
		return SCAP_LINK_SLL2;
	case DLT_RAW:
	case DLT_IPV4:
	case DLT_IPV6:
		return SCAP_LINK_RAW;
	case DLT_NULL:
	case DLT_LOOP:
		return SCAP_LINK_LOOPBACK;
	default:
		return SCAP_LINK_UNKNOWN;
	}
}

void scap_source_set_link(struct scap_source *source, int datalink, bool track_vlans)
{
	source->datalink = datalink;
	source->decoder =
		(struct scap_decoder){ .link = link_of(datalink), .track_vlans = track_vlans };
}
