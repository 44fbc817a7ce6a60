/* SPDX-License-Identifier: GPL-2.0-only */
/* What suricata.yaml says for the capture that Scap takes the place of. */
#include "suricata-capture-scap/capture.h"

#include "conf.h"
#include "suricata.h"

#define INLINE_REMEDY "Keep the stock capture on an inline sensor; on a passive one, remove that"

static const char *entry_setting(const SCConfNode *list, const char *interface, const char *name)
{
	const SCConfNode *entry;

	TAILQ_FOREACH (entry, &list->head, next) {
		const char *its = SCConfNodeLookupChildValue(entry, "interface");

		if (its && strcmp(its, interface) == 0)
			return SCConfNodeLookupChildValue(entry, name);
	}
	return NULL;
}

/* An interface's own setting, or else that of the "default" entry, or else NULL. */
static const char *setting_of(const SCConfNode *list, const char *interface, const char *name)
{
	const char *own = list ? entry_setting(list, interface, name) : NULL;

	return own || !list ? own : entry_setting(list, "default", name);
}

/* Any entry counts, also another interface's: the service that forwarded there is replaced too. */
static void refuse_copy_mode(const char *section)
{
	const SCConfNode *list = SCConfGetNode(section), *entry;

	if (!list)
		return;
	TAILQ_FOREACH (entry, &list->head, next) {
		const char *interface = SCConfNodeLookupChildValue(entry, "interface");
		const char *mode = interface ? setting_of(list, interface, "copy-mode") : NULL;
		const char *peer = mode ? setting_of(list, interface, "copy-iface") : NULL;

		if (peer && *peer && (strcmp(mode, "ips") == 0 || strcmp(mode, "tap") == 0))
			FatalError("scap: Scap is passive and forwards nothing, but %s has "
				   "\"copy-mode: %s\" from %s to %s. " INLINE_REMEDY,
				   section, mode, interface, peer);
	}
}

void scap_stock_refuse_inline(void)
{
	refuse_copy_mode("af-packet");
	refuse_copy_mode("netmap");
	refuse_copy_mode("dpdk.interfaces");
	if (EngineModeIsFirewall())
		FatalError("scap: Scap is passive and blocks nothing, but Suricata's firewall mode "
			   "is on. " INLINE_REMEDY);
}

/* Joined interfaces go by the first. */
static const char *af_packet_setting(const char *source, const char *name)
{
	char first[IF_NAMESIZE];

	snprintf(first, sizeof(first), "%.*s", (int)strcspn(source, ":"), source);
	return setting_of(SCConfGetNode("af-packet"), first, name);
}

void scap_stock_warn_of_filter(const struct scap_options *options)
{
	const char *filter = af_packet_setting(options->interface, "bpf-filter");

	if (filter && *filter && !options->bpf_filter)
		SCLogWarning(
			"scap: %s: af-packet's bpf-filter \"%s\" does not apply; put it in the "
			"scap list to keep it",
			options->interface, filter);
}

/* Suricata has already turned -k and capture.checksum-validation into the stream's setting. */
void scap_stock_follow_checksums(struct scap_capture *capture, struct scap_options *options)
{
	const char *checks = NULL;
	int validates;

	if (!scap_source_is_file(options->interface))
		checks = af_packet_setting(options->interface, "checksum-checks");
	else if (SCConfGet("pcap-file.checksum-checks", &checks) != 1 || !checks)
		checks = "auto";
	capture->sample_checksums = checks && strcmp(checks, "auto") == 0;
	capture->ignore_checksums = checks && SCConfValIsFalse(checks);

	/* Only its stream engine discards a packet for a checksum, and only for that of TCP. */
	options->host.ignored_checksums = SCAP_FRAME_ANY_IP_CHECKSUM | SCAP_FRAME_ANY_UDP_CHECKSUM;
	if (capture->ignore_checksums ||
	    (SCConfGetBool("stream.checksum-validation", &validates) == 1 && !validates))
		options->host.ignored_checksums = SCAP_FRAME_ANY_CHECKSUM;
}
