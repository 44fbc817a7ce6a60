/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A stand-in engine that loads the DAQ module through the real libdaq, as Snort does.
 * It saves what it is given as a pcap file, and prints the DAQ's statistics as JSON.
 *
 * usage: daq_client DIR passive|inline|read-file NAME OUTPUT [+SETTING=VALUE | VARIABLE[=VALUE]]...
 *
 * +filter=BPF     the filter
 * +verdict=N      the verdict for packets that contain "VERDICT"
 * +stall=1        sit in the first callback until SIGUSR1
 * +batch=N        acquire N packets a call
 * +reset=N        reset the statistics in the Nth callback
 * +spin=MS        spend this much CPU time on each frame that contains "SLOW"
 * +nap=MS         sleep this long on each frame that contains "SLOW"
 */
#include <daq.h>
#include <inttypes.h>
#include <pcap/pcap.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/spin.h"

static const DAQ_Module_t *module;
static void *handle;
static pcap_dumper_t *output;
static volatile sig_atomic_t stalled, stopping;
static long verdict, batch, reset_at, spin_ms, nap_ms, packets;
static const char *filter;

static void on_signal(int number)
{
	stalled = 0;
	stopping |= number == SIGTERM;
}

static DAQ_Verdict on_packet(void *user, const DAQ_PktHdr_t *header, const uint8_t *data)
{
	struct pcap_pkthdr record = { header->ts, header->caplen, header->pktlen };

	(void)user;
	/* A signal ends each sleep. Waking often would add up to a slow packet. */
	while (stalled)
		usleep(500000);
	if ((spin_ms || nap_ms) && memmem(data, header->caplen, "SLOW", 4)) {
		spin_for(spin_ms * 1000000);
		usleep((useconds_t)nap_ms * 1000);
	}
	pcap_dump((u_char *)output, &record, data);
	if (++packets == reset_at)
		daq_reset_stats(module, handle);
	if (stopping)
		daq_breakloop(module, handle);
	return memmem(data, header->caplen, "VERDICT", 7) ? (DAQ_Verdict)verdict : DAQ_VERDICT_PASS;
}

static void take_argument(DAQ_Config_t *config, const char *argument)
{
	const char *equals = strchr(argument, '=');
	char *key = strndup(argument, strcspn(argument, "="));
	long number = equals ? strtol(equals + 1, NULL, 10) : 0;

	if (strcmp(key, "+filter") == 0)
		filter = equals + 1;
	else if (strcmp(key, "+verdict") == 0)
		verdict = number;
	else if (strcmp(key, "+stall") == 0)
		stalled = 1;
	else if (strcmp(key, "+batch") == 0)
		batch = number;
	else if (strcmp(key, "+reset") == 0)
		reset_at = number;
	else if (strcmp(key, "+spin") == 0)
		spin_ms = number;
	else if (strcmp(key, "+nap") == 0)
		nap_ms = number;
	else
		daq_config_set_value(config, key, equals ? equals + 1 : NULL);
	free(key);
}

static int capture(const char *path)
{
	pcap_t *dead = pcap_open_dead(daq_get_datalink_type(module, handle), 262144);
	int result = DAQ_SUCCESS;
	long returns = 0;
	DAQ_Stats_t stats;

	output = pcap_dump_open(dead, path);
	puts("started");
	fflush(stdout);
	for (; output && !stopping && result == DAQ_SUCCESS; returns++)
		result = daq_acquire(module, handle, (int)batch, on_packet, NULL);
	if (result != DAQ_SUCCESS && result != DAQ_READFILE_EOF)
		fprintf(stderr, "acquire: %s\n", daq_get_error(module, handle));
	daq_stop(module, handle);
	daq_get_stats(module, handle, &stats);
	printf("{\"received\":%" PRIu64 ",\"dropped\":%" PRIu64 ",\"analyzed\":%" PRIu64
	       ",\"filtered\":%" PRIu64 ",\"whitelist\":%" PRIu64 ",\"returns\":%ld}\n",
	       stats.hw_packets_received, stats.hw_packets_dropped, stats.packets_received,
	       stats.packets_filtered, stats.verdicts[DAQ_VERDICT_WHITELIST], returns);
	if (output)
		pcap_dump_close(output);
	pcap_close(dead);
	return !output || (result != DAQ_SUCCESS && result != DAQ_READFILE_EOF);
}

int main(int argc, char **argv)
{
	DAQ_Config_t config = { .snaplen = 1514, .timeout = 1000, .flags = DAQ_CFG_PROMISC };
	struct sigaction action = { .sa_handler = on_signal };
	char error[256] = "";
	int status = EXIT_FAILURE;

	if (argc < 5)
		return EXIT_FAILURE;
	sigaction(SIGTERM, &action, NULL);
	sigaction(SIGUSR1, &action, NULL);
	while (config.mode < MAX_DAQ_MODE && strcmp(daq_mode_string(config.mode), argv[2]) != 0)
		config.mode++;
	config.name = argv[3];
	for (int i = 5; i < argc; i++)
		take_argument(&config, argv[i]);
	daq_load_modules((const char *[]){ argv[1], NULL });
	module = daq_find_module("scap");
	if (!module || daq_initialize(module, &config, &handle, error, sizeof(error)) != 0)
		fprintf(stderr, "initialize: %s\n", module ? error : "no scap module");
	else if ((filter && daq_set_filter(module, handle, filter) != 0) ||
		 daq_start(module, handle) != 0)
		fprintf(stderr, "start: %s\n", daq_get_error(module, handle));
	else
		status = capture(argv[4]);
	if (handle)
		daq_shutdown(module, handle);
	daq_config_clear_values(&config);
	daq_unload_modules();
	return status;
}
