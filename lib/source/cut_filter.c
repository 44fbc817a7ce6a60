/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/source/cut_filter.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "lib/base/system.h"

__asm__(".section .rodata\n"
	".balign 8\n"
	"cut_program: .incbin \"" SCAP_BPF_OBJECT "\"\n"
	"cut_program_end:\n"
	".previous");
extern const char cut_program[] __attribute__((visibility("hidden")));
extern const char cut_program_end[] __attribute__((visibility("hidden")));

struct scap_cut_filter {
	struct scap_cut_table *table;
	pthread_mutex_t lock; /* guards the choice of slots; a slot's owner guards the rest */
	struct {
		uint64_t packets[2], bytes[2];
	} collected[SCAP_CUT_SLOTS];
	uint8_t note[SCAP_CUT_SLOTS];
};

static struct bpf_object *load_program(struct scap_error *error)
{
	/* libbpf would print pages about a missing privilege, which is an expected case. */
	libbpf_print_fn_t printer = libbpf_set_print(NULL);
	size_t size = (uintptr_t)cut_program_end - (uintptr_t)cut_program;
	struct bpf_object *object = bpf_object__open_mem(cut_program, size, NULL);
	int failure = object ? -bpf_object__load(object) : errno;

	libbpf_set_print(printer);
	if (!failure)
		return object;
	bpf_object__close(object);
	scap_fail(error, "%s%s", strerror(failure), failure == EPERM ? ": it needs CAP_BPF" : "");
	return NULL;
}

struct scap_cut_filter *scap_cut_filter_attach(int socket_fd, const struct scap_hash_secret *secret,
					       const struct scap_decoder *decoder,
					       struct scap_error *error)
{
	struct bpf_object *object = load_program(error);
	struct scap_cut_filter *filter;
	struct scap_cut_table *table;
	int program_fd;

	if (!object)
		return NULL;
	program_fd = bpf_program__fd(bpf_object__find_program_by_name(object, "scap_cut"));
	table = mmap(NULL, sizeof(*table), PROT_READ | PROT_WRITE, MAP_SHARED,
		     bpf_object__find_map_fd_by_name(object, "scap_cuts"), 0);
	if (table == MAP_FAILED) {
		scap_fail(error, "cannot map its table: %m");
		goto close_object;
	}
	filter = scap_memory_reserve(sizeof(*filter));
	if (!filter) {
		scap_fail(error, "out of memory");
		goto unmap_table;
	}
	table->secret = *secret;
	table->link = decoder->link;
	table->track_vlans = decoder->track_vlans;
	if (setsockopt(socket_fd, SOL_SOCKET, SO_ATTACH_BPF, &program_fd, sizeof(program_fd)) !=
	    0) {
		scap_fail(error, "cannot attach it: %m");
		goto release_filter;
	}
	filter->table = table;
	pthread_mutex_init(&filter->lock, NULL);
	/* The socket and the mapping keep the program and its table alive. */
	bpf_object__close(object);
	return filter;

release_filter:
	scap_memory_release(filter, sizeof(*filter));
unmap_table:
	munmap(table, sizeof(*table));
close_object:
	bpf_object__close(object);
	return NULL;
}

void scap_cut_filter_close(struct scap_cut_filter *filter)
{
	if (!filter)
		return;
	munmap(filter->table, sizeof(*filter->table));
	pthread_mutex_destroy(&filter->lock);
	scap_memory_release(filter, sizeof(*filter));
}

/* Copies everything but the counters, which the kernel may still be adding to. */
static void fill_entry(struct scap_cut_entry *to, const struct scap_cut_entry *from)
{
	const size_t counters = offsetof(struct scap_cut_side, cut_seq);

	memcpy(to, from, offsetof(struct scap_cut_entry, side));
	for (int side = 0; side < 2; side++)
		memcpy((char *)&to->side[side] + counters,
		       (const char *)&from->side[side] + counters,
		       sizeof(struct scap_cut_side) - counters);
}

int scap_cut_filter_add(struct scap_cut_filter *filter, uint32_t hash,
			const struct scap_cut_entry *entry, uint8_t note)
{
	struct scap_cut_table *table = filter->table;
	int first = (int)scap_cut_first_slot(hash), slot = first;

	pthread_mutex_lock(&filter->lock);
	while (slot < first + SCAP_CUT_WAYS && table->tag[slot])
		slot++;
	if (slot < first + SCAP_CUT_WAYS) {
		fill_entry(&table->entry[slot], entry);
		filter->note[slot] = note;
		table->entries++;
		__atomic_store_n(&table->tag[slot], scap_cut_tag(hash), __ATOMIC_RELEASE);
	} else {
		slot = SCAP_CUT_NO_SLOT;
	}
	pthread_mutex_unlock(&filter->lock);
	return slot;
}

struct scap_cut_entry *scap_cut_filter_entry(struct scap_cut_filter *filter, int slot)
{
	return &filter->table->entry[slot];
}

void scap_cut_filter_collect(struct scap_cut_filter *filter, int slot,
			     struct scap_cut_counts *counts)
{
	for (int i = 0; i < 2; i++) {
		struct scap_cut_side *side = &filter->table->entry[slot].side[i];
		uint64_t packets = __atomic_load_n(&side->packets, __ATOMIC_ACQUIRE);
		uint64_t bytes = __atomic_load_n(&side->bytes, __ATOMIC_ACQUIRE);

		counts->packets[i] = packets - filter->collected[slot].packets[i];
		counts->bytes[i] = bytes - filter->collected[slot].bytes[i];
		counts->next_seq[i] = __atomic_load_n(&side->next_seq, __ATOMIC_RELAXED);
		filter->collected[slot].packets[i] = packets;
		filter->collected[slot].bytes[i] = bytes;
	}
}

void scap_cut_filter_remove(struct scap_cut_filter *filter, int slot,
			    struct scap_cut_counts *counts)
{
	pthread_mutex_lock(&filter->lock);
	__atomic_store_n(&filter->table->tag[slot], 0, __ATOMIC_SEQ_CST);
	filter->table->entries--;
	scap_cut_filter_collect(filter, slot, counts);
	pthread_mutex_unlock(&filter->lock);
}

void scap_cut_filter_sweep(struct scap_cut_filter *filter, uint64_t *by_note)
{
	for (int slot = 0; slot < SCAP_CUT_SLOTS; slot++) {
		struct scap_cut_counts counts;

		scap_cut_filter_collect(filter, slot, &counts);
		by_note[filter->note[slot]] += counts.packets[0] + counts.packets[1];
	}
}
