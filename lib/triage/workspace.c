/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/triage/workspace.h"

#include <stdlib.h>
#include <string.h>

static void free_workspaces(struct scap_workspace *workspace)
{
	for (struct scap_workspace *next; workspace; workspace = next) {
		next = workspace->next;
		hs_free_scratch(workspace->scratch);
		free(workspace->counted_at);
		scap_literal_set_put(workspace->set);
		free(workspace);
	}
}

static struct scap_workspace *make_workspace(struct scap_literal_set *set)
{
	struct scap_workspace *workspace = calloc(1, sizeof(*workspace));
	size_t size = (2 * (size_t)set->count + 1) * sizeof(uint64_t);

	if (!workspace)
		return NULL;
	set->references++;
	workspace->set = set;
	workspace->counted_at = malloc(size);
	if (!workspace->counted_at ||
	    (set->scratch && hs_clone_scratch(set->scratch, &workspace->scratch) != HS_SUCCESS)) {
		free_workspaces(workspace);
		return NULL;
	}
	/* Unlike calloc(), this takes the page faults here. */
	explicit_bzero(workspace->counted_at, size);
	workspace->paid_at = workspace->counted_at + set->count;
	return workspace;
}

bool scap_mailbox_serve(struct scap_mailbox *mailbox, struct scap_literal_set *set)
{
	struct scap_workspace *workspace;

	free_workspaces(atomic_exchange(&mailbox->retired, NULL));
	if (mailbox->latest == set)
		return true;
	workspace = make_workspace(set);
	if (!workspace)
		return false;
	mailbox->latest = set;
	free_workspaces(atomic_exchange(&mailbox->offered, workspace));
	return true;
}

void scap_mailbox_retire(struct scap_mailbox *mailbox, struct scap_workspace *workspace)
{
	/* Only the scanner adds to the list, so nothing can come between these steps. */
	workspace->next = atomic_exchange(&mailbox->retired, NULL);
	mailbox->retired = workspace;
}

void scap_mailbox_empty(struct scap_mailbox *mailbox)
{
	free_workspaces(mailbox->offered);
	free_workspaces(mailbox->retired);
}
