/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/source/source.h"

#include <pcap/dlt.h>
#include <string.h>

#include "lib/source/group.h"
#include "lib/source/module.h"
#include "lib/source/strays.h"

/* Suricata writes the hardware type of a GRE device into its captures, and reads it back. */
#define DLT_OF_GRE_DEVICE 778

bool scap_source_is_file(const char *name)
{
	return strncmp(name, SCAP_FILE_PREFIX, strlen(SCAP_FILE_PREFIX)) == 0;
}

static struct scap_source *open_best(const struct scap_source_config *config,
				     struct scap_error *error)
{
	bool loaded = scap_module_is_loaded();
	struct scap_error why_not = { "the module is not loaded" };
	struct scap_source *source = loaded ? scap_kmod_open(config, &why_not) : NULL;

	if (source)
		return source;
	source = scap_afpacket_open(config, error);
	if (source)
		scap_log(config->log, loaded ? SCAP_LOG_WARNING : SCAP_LOG_NOTICE,
			 "%s: using AF_PACKET (%s)", config->name, why_not.text);
	return source;
}

bool scap_source_suits_backend(const struct scap_source_config *config, struct scap_error *error)
{
	return !scap_group_is_several(config->name) || config->backend < SCAP_BACKEND_KMOD ||
	       scap_fail(error, "%s: only backend afpacket joins interfaces", config->name);
}

struct scap_source *scap_source_open(const struct scap_source_config *config,
				     struct scap_error *error)
{
	if (scap_source_is_file(config->name))
		return scap_strays_mark(
			scap_file_open(config, config->name + strlen(SCAP_FILE_PREFIX), error),
			error);
	if (!scap_source_suits_backend(config, error))
		return NULL;
	if (config->backend == SCAP_BACKEND_AUTO && !scap_group_is_several(config->name))
		return open_best(config, error);
	return config->backend == SCAP_BACKEND_KMOD ? scap_kmod_open(config, error) :
						      scap_afpacket_open(config, error);
}

uint64_t scap_source_link_errors(const struct scap_source *source)
{
	uint64_t errors = 0;

	for (unsigned int i = 0; i < source->interface_count; i++)
		errors += source->interfaces[i].errors;
	return errors;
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
