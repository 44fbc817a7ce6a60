/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/context.h"

#include <string.h>

#include "lib/base/system.h"

#define LEAST_CONTEXTS 64

bool scap_contexts_init(struct scap_contexts *contexts, size_t size)
{
	*contexts = (struct scap_contexts){
		.capacity = (uint32_t)SCAP_MAX(size / sizeof(*contexts->all), LEAST_CONTEXTS)
	};
	TAILQ_INIT(&contexts->by_age);
	contexts->all = scap_memory_reserve(contexts->capacity * sizeof(*contexts->all));
	return contexts->all != NULL;
}

void scap_contexts_destroy(struct scap_contexts *contexts)
{
	scap_memory_release(contexts->all, contexts->capacity * sizeof(*contexts->all));
}

static struct scap_context *take(struct scap_contexts *contexts)
{
	struct scap_context *context = TAILQ_FIRST(&contexts->by_age);

	if (!context || (context->owner && contexts->ever_used < contexts->capacity))
		return &contexts->all[contexts->ever_used++];
	TAILQ_REMOVE(&contexts->by_age, context, link);
	if (context->owner)
		*context->owner = NULL;
	context->len = 0;
	return context;
}

void scap_context_add(struct scap_contexts *contexts, struct scap_context **owner, int64_t offset,
		      const uint8_t *bytes, uint32_t len)
{
	uint32_t added = SCAP_MIN(len, SCAP_CONTEXT_BYTES), kept;
	struct scap_context *context = *owner;

	if (context)
		TAILQ_REMOVE(&contexts->by_age, context, link);
	else
		context = *owner = take(contexts);
	TAILQ_INSERT_TAIL(&contexts->by_age, context, link);
	context->owner = owner;
	kept = context->end == offset ? SCAP_MIN(context->len, SCAP_CONTEXT_BYTES - added) : 0;
	memmove(context->bytes, context->bytes + context->len - kept, kept);
	memcpy(context->bytes + kept, bytes + len - added, added);
	context->len = kept + added;
	context->end = offset + len;
}

void scap_context_drop(struct scap_contexts *contexts, struct scap_context **owner)
{
	struct scap_context *context = *owner;

	if (!context)
		return;
	*owner = NULL;
	context->owner = NULL;
	TAILQ_REMOVE(&contexts->by_age, context, link);
	TAILQ_INSERT_HEAD(&contexts->by_age, context, link);
}

void scap_context_pass_on(struct scap_context **owner, struct scap_context **heir)
{
	*heir = *owner;
	*owner = NULL;
	if (*heir)
		(*heir)->owner = heir;
}
