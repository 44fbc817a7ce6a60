/* SPDX-License-Identifier: GPL-2.0-only */
/* The calls that need no capture, and those that are given none. Valid C and C++. */
#include <stdio.h>
#include <streamcap/scap.h>

int main(void)
{
	scap_stats_t stats;

	for (int status = SCAP_STREAM_ACTIVE; status <= SCAP_STREAM_STOPPED; status++)
		printf("%s,", scap_status_name(status));
	putchar('\n');
	for (int flag = SCAP_ERROR_GAP; flag <= SCAP_ERROR_TRUNCATED; flag <<= 1)
		printf("%s,", scap_error_name(flag));
	printf("\n%d", scap_status_name(-1) && scap_status_name(99) && scap_error_name(0) &&
			       scap_error_name(3) && scap_error_name(-1) && scap_geterr(NULL));
	printf(" %d", !scap_create(NULL, SCAP_DEFAULT, SCAP_TCP_FAST, 0) && *scap_geterr(NULL));
	/* The papers' listings never check what scap_create() returned. */
	printf(" %d %d %d %d\n", scap_set_cutoff(NULL, 0), scap_dispatch_data(NULL, NULL),
	       scap_start_capture(NULL), scap_get_stats(NULL, &stats));
	scap_close(NULL);
	return 0;
}
