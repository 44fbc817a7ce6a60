/* SPDX-License-Identifier: GPL-2.0-only */
#include "core/filter.h"

#define ETHERNET_ADDRESSES_LEN 12
#define MEMORY_WORDS 16

/* Only "protochain" jumps backwards, once for each header. */
#define MAX_REPEATED_STEPS 4096

/* The fields of an opcode. */
enum { OP_LOAD, OP_LOAD_X, OP_STORE, OP_STORE_X, OP_ARITHMETIC, OP_JUMP, OP_RETURN, OP_MOVE };
enum { AT_OPERAND, AT_ABSOLUTE, AT_INDEXED, AT_MEMORY, AT_LENGTH, AT_IP_HEADER_LEN };
enum { DO_ADD, DO_SUB, DO_MUL, DO_DIV, DO_OR, DO_AND, DO_LSH, DO_RSH, DO_NEG, DO_MOD, DO_XOR };
enum { IF_ALWAYS, IF_EQUAL, IF_GREATER, IF_NOT_LESS, IF_ANY_BIT };
enum { USES_X = 0x08, RETURNS_A = 0x10, MOVES_TO_A = 0x80 };

struct machine {
	const struct scap_frame *frame;
	const struct scap_packet *mirrored;
	uint32_t hidden; /* the length of a tag that the filter is not to see */
	uint32_t a, x;
	uint32_t memory[MEMORY_WORDS];
	enum scap_verdict verdict;
};

static uint32_t exchanged(uint32_t at, uint32_t pair_at, uint32_t half_len)
{
	return at - pair_at < 2 * half_len ? pair_at + ((at - pair_at) ^ half_len) : at;
}

static uint32_t mirror(const struct scap_packet *packet, uint32_t at)
{
	at = packet->key.ip_version == 4 ? exchanged(at, packet->ip_at + 12, 4) :
					   exchanged(at, packet->ip_at + 8, 16);
	return packet->payload_at > packet->transport_at ? exchanged(at, packet->transport_at, 2) :
							   at;
}

static bool read_frame(struct machine *machine, uint64_t from, uint32_t len, uint32_t *value)
{
	if (from + len + machine->hidden > machine->frame->captured_len) {
		machine->verdict = SCAP_VERDICT_BEYOND;
		return false;
	}
	*value = 0;
	for (uint32_t seen_at = (uint32_t)from; seen_at < from + len; seen_at++) {
		uint32_t at = seen_at + (seen_at < ETHERNET_ADDRESSES_LEN ? 0 : machine->hidden);

		if (machine->mirrored)
			at = mirror(machine->mirrored, at);
		*value = *value << 8 | machine->frame->data[at];
	}
	return true;
}

static bool load(struct machine *machine, const struct scap_instruction *step, uint32_t *to)
{
	uint32_t len = 4U >> (step->opcode >> 3 & 3);

	switch (step->opcode >> 5) {
	case AT_OPERAND:
		*to = step->operand;
		return true;
	case AT_ABSOLUTE:
		return read_frame(machine, step->operand, len, to);
	case AT_INDEXED:
		return read_frame(machine, (uint64_t)machine->x + step->operand, len, to);
	case AT_MEMORY:
		*to = machine->memory[step->operand % MEMORY_WORDS];
		return true;
	case AT_LENGTH:
		*to = machine->frame->wire_len - machine->hidden;
		return true;
	case AT_IP_HEADER_LEN:
		if (!read_frame(machine, step->operand, 1, to))
			return false;
		*to = (*to & 0x0f) * 4;
		return true;
	default:
		return false;
	}
}

static bool calculate(int operation, uint32_t *a, uint32_t b)
{
	switch (operation) {
	case DO_ADD:
		*a += b;
		return true;
	case DO_SUB:
		*a -= b;
		return true;
	case DO_MUL:
		*a *= b;
		return true;
	case DO_DIV:
	case DO_MOD:
		if (b)
			*a = operation == DO_DIV ? *a / b : *a % b;
		return b != 0;
	case DO_OR:
		*a |= b;
		return true;
	case DO_AND:
		*a &= b;
		return true;
	case DO_LSH:
		*a = b < 32 ? *a << b : 0;
		return true;
	case DO_RSH:
		*a = b < 32 ? *a >> b : 0;
		return true;
	case DO_NEG:
		*a = 0 - *a;
		return true;
	case DO_XOR:
		*a ^= b;
		return true;
	default:
		return false;
	}
}

static uint32_t distance(const struct scap_instruction *step, uint32_t a, uint32_t b)
{
	switch (step->opcode >> 4) {
	case IF_ALWAYS:
		return step->operand;
	case IF_EQUAL:
		return a == b ? step->if_true : step->if_false;
	case IF_GREATER:
		return a > b ? step->if_true : step->if_false;
	case IF_NOT_LESS:
		return a >= b ? step->if_true : step->if_false;
	default:
		return a & b ? step->if_true : step->if_false;
	}
}

/* Returns false once there is a verdict. */
static bool execute(struct machine *machine, const struct scap_instruction *step, uint32_t *next)
{
	uint32_t other = step->opcode & USES_X ? machine->x : step->operand;

	switch (step->opcode & 7) {
	case OP_LOAD:
		return load(machine, step, &machine->a);
	case OP_LOAD_X:
		return load(machine, step, &machine->x);
	case OP_STORE:
		machine->memory[step->operand % MEMORY_WORDS] = machine->a;
		return true;
	case OP_STORE_X:
		machine->memory[step->operand % MEMORY_WORDS] = machine->x;
		return true;
	case OP_ARITHMETIC:
		return calculate(step->opcode >> 4, &machine->a, other);
	case OP_JUMP:
		*next += distance(step, machine->a, other);
		return true;
	case OP_RETURN:
		if (step->opcode & RETURNS_A ? machine->a : step->operand)
			machine->verdict = SCAP_VERDICT_ACCEPT;
		return false;
	default:
		if (step->opcode & MOVES_TO_A)
			machine->a = machine->x;
		else
			machine->x = machine->a;
		return true;
	}
}

enum scap_verdict scap_filter_run(const struct scap_filter *filter, const struct scap_frame *frame,
				  const struct scap_packet *mirrored)
{
	struct machine machine = { .frame = frame, .mirrored = mirrored };
	uint32_t next = 0;

	if (!filter->count)
		return SCAP_VERDICT_ACCEPT;
	if (frame->flags & SCAP_FRAME_TAG_RESTORED && !filter->mentions_vlan)
		machine.hidden = SCAP_VLAN_TAG_LEN;
	for (uint32_t left = filter->count + MAX_REPEATED_STEPS; left && next < filter->count;
	     left--) {
		const struct scap_instruction *step = &filter->code[next++];

		if (!execute(&machine, step, &next))
			break;
	}
	return machine.verdict;
}

uint32_t scap_filter_most_steps(const struct scap_filter *filter)
{
	for (uint32_t i = 0; i < filter->count; i++) {
		const struct scap_instruction *step = &filter->code[i];

		if ((step->opcode & 7) == OP_JUMP && step->opcode >> 4 == IF_ALWAYS &&
		    (int32_t)step->operand < 0)
			return filter->count + MAX_REPEATED_STEPS;
	}
	return filter->count;
}

bool scap_filter_matches_flow(const struct scap_filter *filter, const struct scap_frame *frame,
			      const struct scap_packet *packet)
{
	return scap_filter_matches(filter, frame) ||
	       (packet->flags & SCAP_PACKET_FLOW && packet->payload_at <= frame->captured_len &&
		scap_filter_run(filter, frame, packet) == SCAP_VERDICT_ACCEPT);
}
