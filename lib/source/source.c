/* SPDX-License-Identifier: GPL-2.0-only */
/* What all back ends share. */
#include "lib/source/source.h"

#include <pcap/dlt.h>
#include <string.h>

/* Suricata writes the hardware type of a GRE device into its captures, and reads it back. */
#define DLT_OF_GRE_DEVICE 778

bool scap_source_is_file(const char *name)
{
	return strncmp(name, SCAP_FILE_PREFIX, strlen(SCAP_FILE_PREFIX)) == 0;
}

uint64_t scap_source_link_errors(const struct scap_source *source)
{
	uint64_t errors = 0;

	for (unsigned int i = 0; i < source->interface_count; i++)
		errors += source->interfaces[i].errors;
	return errors;
}

bool scap_source_fits_rings(const struct scap_source_config *config, size_t least_size,
			    struct scap_error *error)
{
	if (config->rings > SCAP_MAX_RINGS)
		return scap_fail(error, "there can be only %d rings", SCAP_MAX_RINGS);
	return config->ring_size >= config->rings * least_size ||
	       scap_fail(error, "a ring needs %zu MiB; raise memory", least_size >> 20);
}

void scap_source_log_one_ring(const struct scap_source_config *config, const struct scap_error *why)
{
	scap_log(config->log, SCAP_LOG_NOTICE, "%s: %u workers share one ring (%s)", config->name,
		 config->rings, why->text);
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
	case DLT_OF_GRE_DEVICE:
		return SCAP_LINK_RAW;
	case DLT_NULL:
	case DLT_LOOP:
		return SCAP_LINK_LOOPBACK;
	case DLT_PPP:
	case DLT_PPP_SERIAL:
		return SCAP_LINK_PPP;
	case DLT_C_HDLC:
		return SCAP_LINK_CISCO_HDLC;
	default:
		return SCAP_LINK_UNKNOWN;
	}
}

struct scap_decoder scap_source_decoder(int datalink, const struct scap_dialect *dialect)
{
	return (struct scap_decoder){ .link = link_of(datalink), .dialect = *dialect };
}

void scap_source_set_link(struct scap_source *source, int datalink,
			  const struct scap_dialect *dialect)
{
	source->datalink = datalink;
	source->decoder = scap_source_decoder(datalink, dialect);
}
