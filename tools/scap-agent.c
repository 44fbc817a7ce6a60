/* SPDX-License-Identifier: GPL-2.0-only */
/* scap-agent: answers the fleet's questions about this host's sensors. */
#include <poll.h>
#include <streamcap/scap.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/system.h"
#include "tools/agent/serve.h"
#include "tools/agent/worker.h"
#include "tools/ctl/flags.h"

#define DEFAULT_CREDENTIALS "/etc/streamcap/agent.creds"
#define CONNECT_MS 10000
#define LEAST_PAUSE_MS 250
#define MOST_PAUSE_MS 5000

static const char usage[] =
	"usage: scap-agent [--credentials FILE] [--allow RIGHTS] [STATS_FILE...]\n"
	"\n"
	"  --credentials FILE  this sensor's, from scapctl fleet setup; by default\n"
	"                      " DEFAULT_CREDENTIALS "\n"
	"  --allow RIGHTS      grant only these, of status,measure,packets\n"
	"  STATS_FILE          the captures to answer for; by default /run/streamcap/*.json\n";

static bool read_credentials(struct credentials *credentials, const char *path,
			     struct scap_error *error)
{
	return credentials_read(credentials, path, error) &&
	       (credentials->is_sensor ||
		scap_fail(error, "%s has the credentials of the user %s, not of a sensor", path,
			  credentials->name));
}

/* Returns whether there has been a connection, and in either case why there is none now. */
static bool connect_and_serve(struct service *service, const char *path, struct scap_error *error)
{
	static struct credentials credentials;
	char subject[SUBJECT_SIZE];

	/* They are read each time, so that renewed ones need no restart. */
	if (!read_credentials(&credentials, path, error))
		return false;
	snprintf(subject, sizeof(subject), SUBJECT_ASK ".%s.*.*", credentials.name);
	if (!broker_open(&service->broker, &credentials, subject, CONNECT_MS, error))
		return false;
	natsConnection_FlushTimeout(service->broker.connection, CONNECT_MS);
	ctl_say("connected to the broker at %s as %s", credentials.broker.text, credentials.name);
	service_run(service, error);
	broker_close(&service->broker);
	return true;
}

static _Noreturn void run(struct service *service, const char *path)
{
	struct scap_error error, logged = { "" };
	unsigned int pause_ms = LEAST_PAUSE_MS;

	for (;;) {
		bool was_connected = connect_and_serve(service, path, &error);

		if (was_connected || strcmp(error.text, logged.text) != 0)
			ctl_say("%s; trying again", error.text);
		logged = error;
		pause_ms = was_connected ? LEAST_PAUSE_MS : SCAP_MIN(2 * pause_ms, MOST_PAUSE_MS);
		/* The agents of a restarted broker must not all come at once. */
		poll(NULL, 0, (int)(pause_ms / 2 + arc4random_uniform(pause_ms / 2)));
	}
}

int main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "credentials", required_argument, NULL, 'c' },
		{ "allow", required_argument, NULL, 'a' },
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'v' },
		{ 0 },
	};
	static struct service service = { .rights = ALL_RIGHTS };
	const char *path = DEFAULT_CREDENTIALS;
	static struct credentials credentials;
	struct scap_error error;
	int option;

	if (argc == 2 && strcmp(argv[1], WORKER_FLAG) == 0)
		return worker_main();
	ctl_prefix = "scap-agent: ";
	while ((option = flags_next(argc, argv, "h", options, ctl_say)) != -1) {
		if (option == 'h' || option == 'v') {
			printf("%s%s", option == 'h' ? usage : scap_version(),
			       option == 'h' ? "" : "\n");
			return ctl_finish(EXIT_SUCCESS);
		}
		if (option == '?' ||
		    (option == 'a' && !rights_parse(optarg, &service.rights, &error) &&
		     !ctl_say("%s", error.text))) {
			fputs(usage, stderr);
			return CTL_EXIT_USAGE;
		}
		path = option == 'c' ? optarg : path;
	}
	service.instance = 1ULL + arc4random();
	service.stats_files = argv + optind;
	service.stats_file_count = argc - optind;
	if (read_credentials(&credentials, path, &error))
		run(&service, path);
	ctl_say("%s", error.text);
	return EXIT_FAILURE;
}
