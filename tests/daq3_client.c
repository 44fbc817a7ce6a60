/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A stand-in engine that loads the DAQ 3 module through the real libdaq, and does what Snort 3 may
 * but seldom does. It saves each packet as it finalizes it, with the packet's number of arrival
 * as its time, and prints the DAQ's statistics as JSON.
 *
 * usage: daq3_client DIR passive|read-file NAME OUTPUT [+SETTING=VALUE | VARIABLE[=VALUE]]...
 *
 * +threads=N   the number of instances, each on a thread
 * +hold=N      finalize nothing until N messages are held, and then some of them, at random
 * +pool=N      the size of the message pool
 * +verdict=N   the verdict for packets that contain "VERDICT"
 * +abandon=N   stop with the first N messages in hand
 */
#include <daq.h>
#include <inttypes.h>
#include <pcap/pcap.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define MOST_THREADS 8
#define MOST_HELD 1024
#define BATCH 64
#define TIMEOUT_MS 100

struct worker {
	pthread_t thread;
	DAQ_Instance_h daq;
	struct {
		DAQ_Msg_h message;
		long number;
	} held[MOST_HELD + BATCH];
	long held_count, received, timeouts;
	unsigned int seed;
	bool failed;
};

static struct worker workers[MOST_THREADS];
static long threads = 1, hold = 1, pool = 256, verdict, abandon;
static pthread_mutex_t output_lock = PTHREAD_MUTEX_INITIALIZER;
static pcap_dumper_t *output;
static atomic_bool stopping;

/* The time's fraction is the number of the thread. */
static void finalize_any(struct worker *worker)
{
	long at = rand_r(&worker->seed) % worker->held_count;
	DAQ_Msg_h message = worker->held[at].message;
	struct pcap_pkthdr record = { { worker->held[at].number, worker - workers },
				      daq_msg_get_data_len(message),
				      daq_msg_get_pkthdr(message)->pktlen };
	bool is_judged = memmem(daq_msg_get_data(message), record.caplen, "VERDICT", 7);

	pthread_mutex_lock(&output_lock);
	pcap_dump((u_char *)output, &record, daq_msg_get_data(message));
	pthread_mutex_unlock(&output_lock);
	worker->failed |= daq_instance_msg_finalize(worker->daq, message,
						    is_judged ? verdict : DAQ_VERDICT_PASS) != 0;
	worker->held[at] = worker->held[--worker->held_count];
}

static DAQ_RecvStatus receive(struct worker *worker)
{
	DAQ_Msg_h batch[BATCH];
	DAQ_RecvStatus status;
	unsigned int count = daq_instance_msg_receive(worker->daq, BATCH, batch, &status);

	for (unsigned int i = 0; i < count; i++) {
		worker->held[worker->held_count].message = batch[i];
		worker->held[worker->held_count++].number = ++worker->received;
	}
	worker->timeouts += status == DAQ_RSTAT_TIMEOUT;
	worker->failed |= status >= DAQ_RSTAT_NOBUF;
	if (status == DAQ_RSTAT_ERROR)
		fprintf(stderr, "receive: %s\n", daq_instance_get_error(worker->daq));
	return status;
}

/* Like Snort, it looks for a command only when it has been interrupted. */
static void *work(void *argument)
{
	struct worker *worker = argument;
	DAQ_RecvStatus status;

	do {
		long kept = worker->held_count;

		status = receive(worker);
		if (abandon && worker->received >= abandon)
			return NULL;
		if (worker->held_count >= hold || (kept == pool && status != DAQ_RSTAT_OK))
			kept = rand_r(&worker->seed) % worker->held_count;
		else
			kept = status == DAQ_RSTAT_TIMEOUT ? 0 : worker->held_count;
		while (worker->held_count > kept)
			finalize_any(worker);
	} while (!worker->failed && status != DAQ_RSTAT_EOF &&
		 !(status == DAQ_RSTAT_INTERRUPTED && stopping));
	while (worker->held_count)
		finalize_any(worker);
	return NULL;
}

static bool report(const struct worker *worker)
{
	DAQ_MsgPoolInfo_t messages;
	DAQ_Stats_t stats;

	daq_instance_stop(worker->daq);
	daq_instance_get_stats(worker->daq, &stats);
	daq_instance_get_msg_pool_info(worker->daq, &messages);
	printf("{\"received\":%" PRIu64 ",\"dropped\":%" PRIu64 ",\"analyzed\":%" PRIu64
	       ",\"filtered\":%" PRIu64 ",\"whitelist\":%" PRIu64 ",\"timeouts\":%ld}\n",
	       stats.hw_packets_received, stats.hw_packets_dropped, stats.packets_received,
	       stats.packets_filtered, stats.verdicts[DAQ_VERDICT_WHITELIST], worker->timeouts);
	return !worker->failed && messages.size == pool && messages.available == pool;
}

static bool capture(const char *path, bool live, const sigset_t *stop)
{
	pcap_t *dead = pcap_open_dead(daq_instance_get_datalink_type(workers[0].daq), 262144);
	bool ok = true;
	int signal;

	output = pcap_dump_open(dead, path);
	if (!output)
		return false;
	for (long i = 0; i < threads; i++)
		pthread_create(&workers[i].thread, NULL, work, &workers[i]);
	puts("started");
	fflush(stdout);
	stopping = live && sigwait(stop, &signal) == 0;
	for (long i = 0; i < threads; i++) {
		daq_instance_interrupt(workers[i].daq);
		pthread_join(workers[i].thread, NULL);
		ok &= report(&workers[i]);
	}
	pcap_dump_close(output);
	pcap_close(dead);
	return ok;
}

static void take_argument(DAQ_ModuleConfig_h config, char *value)
{
	static const struct {
		const char *name;
		long *number;
	} settings[] = { { "+threads", &threads },
			 { "+hold", &hold },
			 { "+pool", &pool },
			 { "+verdict", &verdict },
			 { "+abandon", &abandon } };
	char *copy = strdup(value), *rest = copy;
	const char *name = strsep(&rest, "=");

	for (size_t i = 0; i < sizeof(settings) / sizeof(*settings); i++)
		if (rest && strcmp(name, settings[i].name) == 0)
			*settings[i].number = strtol(rest, NULL, 10);
	if (*name != '+')
		daq_module_config_set_variable(config, name, rest);
	free(copy);
}

static bool start_instances(DAQ_Config_h config)
{
	char error[256] = "";

	daq_config_set_timeout(config, TIMEOUT_MS);
	daq_config_set_msg_pool_size(config, (uint32_t)pool);
	daq_config_set_total_instances(config, threads > 1 ? threads : 0);
	for (long i = 0; i < threads; i++) {
		daq_config_set_instance_id(config, threads > 1 ? i + 1 : 0);
		if (daq_instance_instantiate(config, &workers[i].daq, error, sizeof(error)) != 0) {
			fprintf(stderr, "instantiate: %s\n", error);
			return false;
		}
	}
	for (long i = 0; i < threads; i++) {
		if (daq_instance_start(workers[i].daq) != 0) {
			fprintf(stderr, "start: %s\n", daq_instance_get_error(workers[i].daq));
			return false;
		}
	}
	return true;
}

int main(int argc, char **argv)
{
	DAQ_ModuleConfig_h module;
	DAQ_Config_h config;
	sigset_t stop;
	bool live, ok;

	if (argc < 5 || daq_load_dynamic_modules((const char *[]){ argv[1], NULL }) != 0 ||
	    daq_module_config_new(&module, daq_find_module("scap")) != 0 ||
	    daq_config_new(&config) != 0)
		return EXIT_FAILURE;
	sigemptyset(&stop);
	sigaddset(&stop, SIGTERM);
	pthread_sigmask(SIG_BLOCK, &stop, NULL);
	live = strcmp(argv[2], "passive") == 0;
	daq_module_config_set_mode(module, live ? DAQ_MODE_PASSIVE : DAQ_MODE_READ_FILE);
	for (int i = 5; i < argc; i++)
		take_argument(module, argv[i]);
	daq_config_push_module_config(config, module);
	daq_config_set_input(config, argv[3]);
	ok = threads <= MOST_THREADS && hold <= MOST_HELD && start_instances(config) &&
	     capture(argv[4], live, &stop);
	for (int i = 0; i < MOST_THREADS; i++)
		if (workers[i].daq)
			daq_instance_destroy(workers[i].daq);
	daq_config_destroy(config);
	daq_unload_modules();
	return !ok;
}
