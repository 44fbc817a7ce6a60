/* SPDX-License-Identifier: GPL-2.0-only */
/* Chooses the back end. */
#include <string.h>

#include "lib/source/group.h"
#include "lib/source/module.h"
#include "lib/source/source.h"
#include "lib/source/strays.h"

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
