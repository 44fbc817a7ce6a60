/* SPDX-License-Identifier: GPL-2.0-only */
#include "snort-preproc-spd/alerts.h"

#include <dlfcn.h>

#include <output_api.h>
#include <output_lib.h>

static AddFuncToOutputListFunc add_output;
static spd_alert_fn *report;

SPD_EXPORT int initOutputPlugins(void *dod)
{
	const DynamicOutputData *snort = dod;

	if (snort->majorVersion != OUTPUT_DATA_MAJOR_VERSION || snort->size != (int)sizeof(*snort))
		return OUTPUT_ERROR;
	add_output = snort->addOutputModule;
	return OUTPUT_SUCCESS;
}

static void refuse(struct _SnortConfig *snort, char *text)
{
	(void)snort, (void)text;
	_dpd.fatalMsg("spd is a preprocessor, and not an output\n");
}

/* Snort insists on these two, and calls neither. */
static int parse(void **config, char *text, const char *file)
{
	(void)config, (void)text, (void)file;
	return OUTPUT_SUCCESS;
}

static void shut_down(int signal, void *context)
{
	(void)signal, (void)context;
}

SPD_EXPORT const Output_Module_t OUTPUT_MODULE_DATA = {
	.api_major_version = OUTPUT_API_MAJOR_VERSION,
	.api_minor_version = OUTPUT_API_MINOR_VERSION,
	.module_version = 1,
	.name = "spd",
	.type = DYNAMIC_OUTPUT_TYPE_FLAG__ALERT,
	.load = refuse,
	.parse_args = parse,
	.shutdown = shut_down,
};

void spd_alerts_load(void)
{
	Dl_info self;

	if (dladdr(&report, &self))
		_dpd.addOutputModule(self.dli_fname);
}

static void output(void *packet, char *message, void *context, void *event)
{
	(void)message, (void)context, (void)event;
	if (packet)
		report(packet);
}

bool spd_alerts_listen(spd_alert_fn *listener)
{
	if (!add_output)
		return false;
	report = listener;
	add_output(_dpd.getCurrentSnortConfig(), output, DYNAMIC_OUTPUT_TYPE_FLAG__ALERT, NULL);
	return true;
}
