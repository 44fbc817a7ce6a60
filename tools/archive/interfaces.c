/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/archive/interfaces.h"

#include <string.h>

#include "tools/ctl/capture_file.h"
#include "tools/ctl/text.h"

bool interfaces_put_packet(struct interfaces *interfaces, FILE *out,
			   const struct scap_archive_origin *origin, const struct scap_frame *frame,
			   const char *comment)
{
	uint32_t number = 0;

	while (number < interfaces->count &&
	       (interfaces->list[number].datalink != origin->datalink ||
		strcmp(interfaces->list[number].source, origin->source) != 0))
		number++;
	if (number == INTERFACES_MOST)
		return ctl_say(
			"the packets are of more than %d interfaces; choose one with --source",
			INTERFACES_MOST);
	if (number == interfaces->count) {
		interfaces->list[interfaces->count++] = *origin;
		capture_file_put_interface(out, origin->source, origin->datalink);
	}
	capture_file_put_packet(out, number, frame, comment);
	return true;
}
