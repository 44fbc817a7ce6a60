/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/agent/serve.h"

#include <poll.h>
#include <string.h>

#include "lib/base/system.h"
#include "tools/agent/captures.h"
#include "tools/agent/worker.h"
#include "tools/records/debt.h"

#define LEASE_CHECK_MS 250

/* Jobs get their turn however many requests wait. */
#define REQUESTS_PER_TURN 16

struct request {
	const char *reply, *user;
	enum right right; /* that the broker has granted it */
	json_t *body;
	const char *op;
};

static struct job *find_job(struct service *service, const char *reply)
{
	for (struct job *job = service->jobs; job < service->jobs + SERVICE_MOST_JOBS; job++)
		if (strcmp(job->reply, reply) == 0)
			return job;
	return NULL;
}

static size_t count_jobs(const struct service *service, const char *user)
{
	size_t count = 0;

	for (size_t i = 0; i < SERVICE_MOST_JOBS; i++)
		count += strcmp(service->jobs[i].user, user) == 0;
	return count;
}

/* Captures that name one archive get one number. One on stock capture does not say if it has any.
 */
static json_t *number_archive(json_t *numbers, const json_t *stats)
{
	const char *path =
		record_text(stats, json_object_get(stats, "fallback") ? "file" : "archive");

	if (*path && !json_object_get(numbers, path))
		json_object_set_new(numbers, path,
				    json_integer((json_int_t)json_object_size(numbers) + 1));
	return json_object_get(numbers, path);
}

/* Every right has to know what it can ask about, but only one may see the statistics. */
static void answer_captures(const struct service *service, const struct request *request)
{
	json_t *captures = captures_read(service->stats_files, service->stats_file_count), *capture;
	json_t *numbers = json_object();
	const char *name;

	json_object_foreach (captures, name, capture) {
		json_t *stats = json_object_get(capture, "stats");

		json_object_set(capture, "archive", number_archive(numbers, stats));
		json_object_del(stats, "file");
		if (request->right != RIGHT_STATUS)
			json_object_del(capture, "stats");
		else
			debt_add_to_stats(stats);
	}
	json_decref(numbers);
	job_send_ending(&service->broker, request->reply, 0,
			json_pack("{s{so,sf,sI}}", "result", "captures", captures, "expires",
				  service->broker.credentials->expires, "instance",
				  (json_int_t)service->instance));
}

static bool check_order(const json_t *captures, const struct request *request,
			struct scap_error *error)
{
	const char *name = record_text(request->body, "capture");
	const json_t *capture = json_object_get(captures, name);

	if (!capture)
		return scap_fail(error, "it has no capture \"%.80s\"", name);
	return json_object_get(capture, "stats") ||
	       scap_fail(error, "%s", record_text(capture, "error"));
}

static bool start_job(struct service *service, const struct request *request,
		      struct scap_error *error)
{
	uint64_t lease_ms = record_count(request->body, "lease_ms") ?: FLEET_DEFAULT_LEASE_MS;
	struct job *job = find_job(service, "");
	json_t *order;
	bool ok;

	if ((record_count(request->body, "instance") ?: service->instance) != service->instance)
		return scap_fail(error,
				 "two agents have its name, or its agent has just been restarted");
	if (find_job(service, request->reply))
		return scap_fail(error, "bad request: a job with this reply subject runs already");
	if (lease_ms < FLEET_LEAST_LEASE_MS || lease_ms > FLEET_MOST_LEASE_MS)
		return scap_fail(error, "bad request: lease_ms must be from %d to %d",
				 FLEET_LEAST_LEASE_MS, FLEET_MOST_LEASE_MS);
	if (!job || count_jobs(service, request->user) >= SERVICE_MOST_JOBS / 2)
		return scap_fail(
			error,
			"its agent is busy: it runs %d jobs at most, and %d for a user; wait, or ask about fewer of its captures",
			SERVICE_MOST_JOBS, SERVICE_MOST_JOBS / 2);
	order = json_pack("{sO,so}", "request", request->body, "captures",
			  captures_read(service->stats_files, service->stats_file_count));
	ok = check_order(json_object_get(order, "captures"), request, error) &&
	     (job_start(job, order) || scap_fail(error, "its agent cannot start a worker: %m"));
	json_decref(order);
	if (!ok)
		return false;
	snprintf(job->reply, sizeof(job->reply), "%s", request->reply);
	snprintf(job->user, sizeof(job->user), "%s", request->user);
	job->lease_ms = (uint32_t)lease_ms;
	job_renew(job, &service->broker, record_count(request->body, "parts"));
	return true;
}

/* The host's owner can see who has taken what. */
static void log_request(const struct request *request)
{
	char *text = json_dumps(request->body, JSON_COMPACT | JSON_ENSURE_ASCII);

	ctl_say("%s asks: %s", request->user, text ?: request->op);
	free(text);
}

static bool steer_job(struct service *service, const struct request *request,
		      struct scap_error *error)
{
	struct job *job = find_job(service, request->reply);

	if (!job)
		return scap_fail(error,
				 "its agent no longer has the job: the lease has run out, or "
				 "it has been restarted or cut off");
	if (strcmp(request->op, "more") == 0)
		job_renew(job, &service->broker, record_count(request->body, "parts"));
	else if (strcmp(request->op, "stop") == 0)
		job_stop(job);
	else
		job_drop(job);
	return true;
}

static bool carry_out(struct service *service, const struct request *request,
		      struct scap_error *error)
{
	const char *op = request->op;
	enum right needed = worker_right_for(op);

	if (!(service->rights & 1U << request->right)) {
		ctl_say("%s is refused the right \"%s\"", request->user,
			right_name(request->right));
		return scap_fail(error, "its agent has been started without the right \"%s\"",
				 right_name(request->right));
	}
	if (strcmp(op, "captures") == 0) {
		answer_captures(service, request);
		return true;
	}
	if (strcmp(op, "more") == 0 || strcmp(op, "stop") == 0 || strcmp(op, "cancel") == 0)
		return steer_job(service, request, error);
	if (needed == RIGHTS)
		return scap_fail(error, "bad request: there is no op \"%.80s\"", op);
	if (needed != request->right)
		return scap_fail(error, "%s takes the right \"%s\"", op, right_name(needed));
	log_request(request);
	return start_job(service, request, error);
}

static bool parse_body(struct request *request, const natsMsg *message, struct scap_error *error)
{
	size_t len = (size_t)natsMsg_GetDataLength(message);
	json_error_t syntax;

	if (len > FLEET_MOST_REQUEST)
		return scap_fail(error, "bad request: it has more than %d bytes",
				 FLEET_MOST_REQUEST);
	request->body = json_loadb(natsMsg_GetData(message), len, JSON_REJECT_DUPLICATES, &syntax);
	request->op = record_text(request->body, "op");
	if (!request->body)
		return scap_fail(error, "bad request: it is not JSON: %s", syntax.text);
	return record_count(request->body, "version") == FLEET_VERSION ||
	       scap_fail(error, "bad request: its agent takes only those of version %d",
			 FLEET_VERSION);
}

/* The asker chooses the reply subject, and must not have an answer sent to another user. */
static bool is_own_reply(const struct service *service, const struct request *request)
{
	char text[SUBJECT_SIZE], *tokens[6];

	return request->reply && strlen(request->reply) < sizeof(text) &&
	       strncmp(request->reply, SUBJECT_ANSWER ".", sizeof(SUBJECT_ANSWER)) == 0 &&
	       subject_split(memcpy(text, request->reply, strlen(request->reply) + 1), tokens, 6) &&
	       strcmp(tokens[2], request->user) == 0 && subject_is_name(tokens[3]) &&
	       subject_is_name(tokens[4]) &&
	       strcmp(tokens[5], service->broker.credentials->name) == 0;
}

static void take_message(struct service *service, const natsMsg *message)
{
	struct request request = { .reply = natsMsg_GetReply(message), .op = "" };
	char subject[SUBJECT_SIZE], *tokens[5];
	struct scap_error error;

	snprintf(subject, sizeof(subject), "%s", natsMsg_GetSubject(message));
	if (!subject_split(subject, tokens, 5))
		return;
	request.right = right_of_name(tokens[3]);
	request.user = tokens[4];
	if (request.right == RIGHTS || !subject_is_name(request.user) ||
	    !is_own_reply(service, &request))
		return;
	if (!parse_body(&request, message, &error) || !carry_out(service, &request, &error))
		job_send_error(&service->broker, request.reply, 0, error.text);
	json_decref(request.body);
}

static void check_lease(const struct service *service, struct job *job)
{
	if (!job->worker || scap_clock_ms() - job->renewed_ms < job->lease_ms)
		return;
	ctl_say("a job of %s has ended, since its lease has run out", job->user);
	job_send_error(&service->broker, job->reply, job->sent,
		       "the lease has run out, since the reader has stalled; see --lease");
	job_drop(job);
}

static void take_turn(struct service *service)
{
	struct pollfd waits[SERVICE_MOST_JOBS + 1];
	bool has_jobs = false;
	natsMsg *message;

	for (size_t i = 0; i < SERVICE_MOST_JOBS; i++) {
		const struct job *job = &service->jobs[i];

		waits[i] = (struct pollfd){ job_may_send(job) ? job->output : -1, POLLIN, 0 };
		has_jobs |= job->worker;
	}
	waits[SERVICE_MOST_JOBS] = (struct pollfd){ broker_fd(), POLLIN, 0 };
	poll(waits, SCAP_COUNT_OF(waits), has_jobs ? LEASE_CHECK_MS : -1);
	for (size_t i = 0; i < SERVICE_MOST_JOBS; i++)
		if (waits[i].revents)
			job_send(&service->jobs[i], &service->broker);
	for (int i = 0; i < REQUESTS_PER_TURN && (message = broker_take()); i++) {
		take_message(service, message);
		natsMsg_Destroy(message);
	}
	for (size_t i = 0; i < SERVICE_MOST_JOBS; i++)
		check_lease(service, &service->jobs[i]);
}

void service_run(struct service *service, struct scap_error *error)
{
	while (broker_check(&service->broker, error))
		take_turn(service);
	for (size_t i = 0; i < SERVICE_MOST_JOBS; i++)
		job_drop(&service->jobs[i]);
}
