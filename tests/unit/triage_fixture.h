/* SPDX-License-Identifier: GPL-2.0-only */
/* A scanner whose rule files lie in a directory that each test has to itself. */
#ifndef SCAP_TESTS_TRIAGE_FIXTURE_H
#define SCAP_TESTS_TRIAGE_FIXTURE_H

#include <arpa/inet.h>
#include <ftw.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/system.h"
#include "lib/triage/triage.h"
#include "tests/unit/unit.h"

#define RULE(content) "alert tcp any any -> any any (content:\"" content "\";)\n"
#define ONE "zq-4711-one"
#define TWO "zq-4711-two"
#define LONGEST "0123456789-abcdefghij-9876543210"

static char directory[32];
static struct scap_triage *triage;
static struct scap_scanner *scanner;
static struct scap_error error;
static char logged[8192];
static sem_t load_ended;

static const struct scap_subject request = { IPPROTO_TCP, true, true, 40000, 80 };

static inline void record(enum scap_log_level level, const char *text)
{
	size_t len = strlen(logged);

	(void)level;
	snprintf(logged + len, sizeof(logged) - len, "%s\n", text);
	if (strstr(text, "reloaded") || strstr(text, "literals stay"))
		sem_post(&load_ended);
}

static inline int enter_directory(void **state)
{
	(void)state;
	snprintf(directory, sizeof(directory), "/tmp/scap-triage-XXXXXX");
	*logged = '\0';
	return !mkdtemp(directory) || chdir(directory) || sem_init(&load_ended, 0, 0);
}

static inline int remove_file(const char *path, const struct stat *status, int kind,
			      struct FTW *place)
{
	(void)status, (void)kind, (void)place;
	return remove(path);
}

static inline void unload(void)
{
	scap_scanner_destroy(scanner);
	scap_triage_close(triage);
	scanner = NULL;
	triage = NULL;
}

static inline int clean_up(void **state)
{
	(void)state;
	unload();
	return chdir("/") || nftw(directory, remove_file, 4, FTW_DEPTH | FTW_PHYS);
}

static inline void save(const char *name, const char *text)
{
	FILE *file = fopen(name, "we");

	assert_non_null(file);
	fputs(text, file);
	fclose(file);
}

static inline bool open_path(char *path, struct scap_triage_config config)
{
	config.paths = &path;
	config.path_count = 1;
	config.log = record;
	triage = scap_triage_open(&config, &error);
	scanner = triage ? scap_scanner_create(triage, &error) : NULL;
	return scanner;
}

static inline void load(const char *rules)
{
	save("a.rules", rules);
	assert_true(open_path("a.rules", (struct scap_triage_config){ .named = true }));
}

static inline enum scap_hit scan_as(struct scap_subject subject, const char *text, size_t known)
{
	return scap_scanner_scan(scanner, &subject, (const uint8_t *)text, strlen(text), known);
}

static inline enum scap_hit scan(const char *text)
{
	return scan_as(request, text, 0);
}

static inline enum scap_hit scan_in_flow(int flow, const char *text)
{
	return scan_as((struct scap_subject){ IPPROTO_TCP, true, true, 1024 + flow, 80 }, text, 0);
}

static inline enum scap_hit judge_as(struct scap_subject subject, const char *from, const char *to)
{
	int family = strchr(from, ':') ? AF_INET6 : AF_INET;
	uint8_t source[16], destination[16];

	assert_true(inet_pton(family, from, source) && inet_pton(family, to, destination));
	return scap_scanner_judge_flow(scanner, &subject, family == AF_INET ? 4 : 6, source,
				       destination);
}

static inline enum scap_hit judge(const char *from, const char *to)
{
	return judge_as(request, from, to);
}

/* A flow from an IPv4 address to itself. */
static inline enum scap_hit judge_numbered(uint32_t address)
{
	address = htonl(address);
	return scap_scanner_judge_flow(scanner, &request, 4, (uint8_t *)&address,
				       (uint8_t *)&address);
}

#define IN_DIRECTORY(test) cmocka_unit_test_setup_teardown(test, enter_directory, clean_up)

#endif
