/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/spool/survey.h"

#include <fcntl.h>
#include <unistd.h>

bool scap_spool_survey(int fd, const char *path, struct scap_spool_survey *survey,
		       struct scap_error *error)
{
	struct scap_spool_block block;
	ssize_t len;

	*survey = (struct scap_spool_survey){ 0 };
	posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);
	len = pread(fd, &survey->header, sizeof(survey->header), 0);
	if (len > 0 && !scap_spool_header_check(&survey->header, path, error))
		return false;
	while (len > 0) {
		len = pread(fd, &block, sizeof(block),
			    (off_t)scap_spool_offset(survey->header.block_size, survey->slots));
		survey->slots += len > 0;
		if (len == sizeof(block) && block.magic == SCAP_SPOOL_BLOCK_MAGIC)
			scap_span_add(&survey->packets, block.packets, block.start_ns,
				      block.end_ns);
	}
	return len == 0 || scap_fail(error, "cannot read %s: %m", path);
}
